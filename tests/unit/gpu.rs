use super::common::{adapter, model};
use crate::engine::gpu::{Context, Receipt};
use crate::engine::{Backend, adapters};
use crate::error::Error;
use crate::pipeline::Options;
use crate::{Detector, synth};

#[test]
fn engines_share_one_device_and_its_buffers() {
    let Some(adapter) = adapter().and_then(|_| adapters().into_iter().next()) else { return };
    let [first, second] = [adapter.clone(), adapter].map(|adapter| adapter.context().unwrap());
    assert_eq!(first.device, second.device);
    let lease = |bytes: usize| second.buffer(bytes, wgpu::BufferUsages::STORAGE);
    let returned = first.buffer(1000, wgpu::BufferUsages::STORAGE).clone();
    let [small, large, reused, another] = [lease(100), lease(2000), lease(800), lease(800)];
    assert!(*reused == returned && [small, large, another].iter().all(|other| **other != returned));
}

#[test]
fn a_lost_gpu_is_an_error_unless_the_cpu_may_finish() {
    // This is an adapter of its own, since other tests share the usual one's device.
    let Some(adapter) = adapter().and_then(|_| adapters().into_iter().next()) else { return };
    let listen = |detector: &Detector| detector.detect(&synth::figure_3(0).0, synth::SAMPLE_RATE);
    let on_cpu = listen(&Detector::new(model(), &Options::default()).unwrap()).unwrap();
    for backend in [Backend::Gpu, Backend::GpuResident] {
        for fall_back in [false, true] {
            let options = Options { backend: backend(adapter.clone()), fall_back, ..Options::default() };
            let detector = Detector::new(model(), &options).unwrap();
            assert!(listen(&detector).is_ok() && detector.fell_back().is_none());
            adapter.context().unwrap().device.destroy();
            match listen(&detector) {
                Ok(detection) => assert!(fall_back && detection == on_cpu && detector.fell_back().is_some()),
                Err(error) => assert!(!fall_back && matches!(error, Error::Gpu(_))),
            }
        }
    }
}

/// A device of its own, since other tests share the usual one.
fn own_context() -> Option<Context> {
    adapter().and_then(|_| adapters().into_iter().next()).map(|adapter| adapter.context().unwrap())
}

#[test]
fn a_pass_that_fails_in_silence_makes_its_readback_a_lost_device() {
    for lost in [None, Some(0), Some(1), Some(2)] {
        let Some(context) = own_context() else { return };
        let (mut receipt, buffer) = (Receipt::new(&context), context.buffer(16, wgpu::BufferUsages::COPY_SRC));
        for pass in 0..3 {
            let mut encoder = context.encoder();
            context.compute(&mut encoder, &mut receipt, None, |_| ()).unwrap();
            if lost != Some(pass) {
                context.submit(encoder).unwrap();
            }
        }
        match context.download::<u32>(&buffer, 4, &receipt) {
            Ok(values) => assert!(lost.is_none() && values == [0; 4]),
            Err(error) => assert!(lost.is_some() && error.to_string().contains("stale") && context.check().is_err()),
        }
    }
}

#[test]
fn a_wait_past_its_time_limit_is_a_lost_device() {
    let Some(mut context) = own_context() else { return };
    let slow = "@group(0) @binding(0) var<storage, read_write> cells: array<u32>;
        @compute @workgroup_size(64) fn spin(@builtin(global_invocation_id) id: vec3u) {
            for (var i = 0u; i < 50000u; i++) { cells[id.x] = cells[id.x] * 3u + i; }
        }";
    let (pipeline, cells) = (context.pipeline(slow, "spin"), context.table(&[0; 4 * 64 * 16]).unwrap());
    let (bindings, mut encoder) = (context.bind(&pipeline, &[(0, &cells)]), context.encoder());
    let record = |pass: &mut wgpu::ComputePass| {
        pass.set_pipeline(&pipeline);
        pass.set_bind_group(0, &bindings, &[]);
        pass.dispatch_workgroups(16, 1, 1);
    };
    context.compute(&mut encoder, &mut Receipt::new(&context), None, record).unwrap();
    let (submission, usual) = (context.submit(encoder).unwrap(), std::mem::take(&mut context.time_limit));
    assert!(
        context.wait(submission.clone()).unwrap_err().to_string().contains("no answer") && context.check().is_err()
    );
    context.device.poll(wgpu::PollType::Wait { submission_index: Some(submission), timeout: Some(usual) }).unwrap();
}
