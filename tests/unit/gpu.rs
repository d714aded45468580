use super::common::{adapter, model};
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
