import io
import multiprocessing
import os
import pickle
import re
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from conftest import RATE, TRUTH, call, command, noise

import overhear

MANUAL = (Path(__file__).parents[2] / "docs/python.md").read_text(encoding="utf-8")


def events(result):
    return pd.DataFrame(result.events).drop(columns="filename")


def test_python_and_the_command_give_the_same_events_and_scores(scene, model):
    found = overhear.detect("scene.wav", model, probabilities=True)
    expected = pd.read_csv(io.StringIO(command("detect", "scene.wav", "-m", "my.model")), sep="\t").drop(
        columns="clock_time"
    )
    pd.testing.assert_frame_equal(pd.DataFrame(found.events)[expected.columns], expected, check_dtype=False)
    assert overhear.evaluate({"filename": ["scene.wav"] * 2, **TRUTH}, found)["right_count"] > 0.85
    chances = dict(zip(found.classes, found.probabilities["scene.wav"][int(2 / found.frame_seconds)], strict=True))
    assert chances["dog"] > 0.5 > chances["<b>ird"]
    assert "&lt;b&gt;ird" in found._repr_html_() and "<b>" not in found._repr_html_()


def test_samples_in_any_usual_form_give_what_their_file_does(scene, model):
    expected = events(overhear.detect("scene.wav", model))
    whole = (scene * 32768).astype(np.int16)
    for samples in [
        scene,
        scene.astype(np.float32),
        whole,
        whole.astype(">i2"),
        np.repeat(scene, 2)[::2],
        scene[:, None],
    ]:
        pd.testing.assert_frame_equal(events(overhear.detect((samples, RATE), model)), expected)
    stereo = np.stack([scene, -scene], axis=1)
    for samples in [stereo, stereo.T]:
        pd.testing.assert_frame_equal(events(overhear.detect((samples, RATE), model)), expected)
    silent = overhear.detect((stereo * [1, 0], RATE), model, channel=1)
    assert len(silent.events["onset"]) == 0 and silent.events["onset"].dtype == float


@pytest.mark.parametrize(
    ("work", "kind", "cause"),
    [
        (lambda: overhear.detect("missing.wav"), FileNotFoundError, "missing.wav"),
        (lambda: overhear.detect("my.model"), ValueError, "not audio"),
        (lambda: overhear.detect("scene.wav", "scene.wav"), ValueError, "not an overhear model"),
        (lambda: overhear.detect(np.zeros(9000)), TypeError, "their rate"),
        (lambda: overhear.detect((np.zeros((500, 500)), RATE)), ValueError, "either axis"),
        (lambda: overhear.detect((np.zeros((2, 2)), RATE)), ValueError, "either axis"),
        (lambda: overhear.detect((np.zeros((9000, 0)), RATE)), ValueError, "channel"),
        (lambda: overhear.detect((np.zeros(9000, np.int64), RATE)), TypeError, "int64"),
        (lambda: overhear.detect((np.zeros(9000), 5)), ValueError, "rate"),
        (lambda: overhear.detect((np.zeros(9000), RATE), channel=1), ValueError, "channel"),
        (lambda: overhear.detect("scene.wav", backend="tpu"), ValueError, "gpu-resident"),
        (lambda: overhear.detect("scene.wav", particle=3), TypeError, "particle"),
        (lambda: overhear.train(), ValueError, "class"),
        (lambda: overhear.Model.built_in().save("scene.wav"), ValueError, "will not be replaced"),
    ],
)
def test_bad_input_raises_the_usual_exception(scene, work, kind, cause):
    with pytest.raises(kind, match=cause):
        work()


def test_one_bad_file_among_several_is_a_warning(scene, model):
    Path("text.wav").write_text("not a recording\n" * 20)
    with pytest.warns(UserWarning, match="text.wav"):
        found = overhear.detect(".", model)
    assert list(found.recordings["read"]) == [True, False] and len(found.events["onset"]) >= 2


def test_stems_have_the_shape_of_the_samples_and_add_up(scene, model):
    for samples in [scene, np.stack([scene, 0.5 * scene]), np.stack([scene, 0.5 * scene], axis=1)]:
        stems = overhear.separate((samples, RATE), model, events=pd.DataFrame(TRUTH))
        assert stems.rest.shape == samples.shape and np.isfinite(stems.events["source_db"]).all()
        np.testing.assert_allclose(sum(stems.classes.values()) + stems.rest, samples, atol=1e-5)
    dog = overhear.separate("scene.wav", model).classes["dog"][RATE : 4 * RATE]
    assert np.corrcoef(dog, call("dog", 3, 99))[0, 1] > 0.95


def test_a_box_finds_the_other_calls():
    samples = noise(20, 0)
    for second in range(1, 19, 3):
        samples[second * RATE :][: RATE // 2] += call("bird", 0.5, 0)
    box = {"onset": [1.0], "offset": [1.5], "event_label": ["bird"], "low_hz": [3000], "high_hz": [5000]}
    found = overhear.find((samples, RATE), box, min_confidence=0.5)
    np.testing.assert_allclose(found.events["onset"], range(1, 19, 3), atol=0.15)


def test_a_feed_starts_and_stops_each_class(scene, model):
    listener = overhear.Listener(RATE, model)
    updates = [update for block in np.array_split(scene, 50) for update in listener.push(block)] + listener.finish()
    assert [update.type for update in updates if update.event_label == "dog"] == ["start", "stop"]
    with pytest.raises(ValueError, match="finished"):
        listener.push(scene)


def test_a_model_learns_from_labelled_samples_and_pickles(scene):
    with pytest.warns(UserWarning, match="needs more examples"):
        model = overhear.train(recordings=[((scene, RATE), TRUTH)], guide=False)
    assert sorted(model.classes) == ["<b>ird", "dog"] and pickle.loads(pickle.dumps(model)) == model


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
def test_a_forked_process_can_go_on(scene, model):
    expected = events(overhear.detect("scene.wav", model))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        pd.testing.assert_frame_equal(events(pool.apply_async(overhear.detect, ("scene.wav", model)).get(60)), expected)


def test_other_threads_run_during_work_and_ctrl_c_stops_it(clips):
    stages, started = [], threading.Event()
    threading.Thread(target=lambda: started.wait() and signal.raise_signal(signal.SIGINT), daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        overhear.train(clips=clips, steps=10_000_000, progress=lambda *at: (stages.append(at), started.set()))
    assert stages[0][1] <= stages[0][2]


def test_an_exception_in_the_callback_stops_detection(scene, model):
    heard = []

    def stop(_stage, seconds, _total):
        heard.append(seconds)
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        overhear.detect((np.tile(scene.astype(np.float32), 450), RATE), model, threads=1, progress=stop)
    assert len(heard) == 1 and heard[0] < 3600


@pytest.mark.filterwarnings("ignore:.*needs more examples")
def test_the_manuals_python_runs(scene, clips):
    for name, own in zip(["dog", "bird"], clips.values(), strict=True):
        os.makedirs(f"clips/{name}")
        for number, clip in enumerate(own):
            soundfile.write(f"clips/{name}/{number}.wav", *clip)
    names = {}
    for block in re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL):
        exec(block.replace('train("clips"', 'train("clips", steps=200'), names)  # noqa: S102
    assert names["scores"]["right_count"] > 0.85 and names["log_likelihoods"].argmax() == 2


def test_the_manuals_r_runs(scene):
    if not shutil.which("Rscript") and "OVERHEAR_REQUIRE_R" not in os.environ:
        pytest.skip("no Rscript")
    os.makedirs("cards/farm")
    os.rename("scene.wav", "cards/farm/scene.wav")
    Path("recipe.R").write_text(re.search(r"```r\n(.*?)```", MANUAL, re.DOTALL)[1])
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    done = subprocess.run(
        ["Rscript", "recipe.R"], check=False, env={**os.environ, "PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0 and "dog" in done.stdout, done.stderr
