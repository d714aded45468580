//! Running an ONNX model, with rten.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};

use rten::{Dimension, Model, ModelOptions, RunOptions, ThreadPool, ValueView};

pub struct Runtime {
    model: Model,
    /// Windows run side by side, which scales better than sharing out each one's layers. Each takes a pool of one thread.
    idle: Mutex<Vec<Arc<ThreadPool>>>,
}

/// A malformed graph can make the runtime panic.
fn guarded<T>(work: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err("its graph is malformed".into()))
}

impl Runtime {
    /// From bytes, the runtime reads no file that the model names.
    pub fn load(bytes: Vec<u8>) -> Result<Self, String> {
        let load = || ModelOptions::with_all_ops().prepack_weights(true).load(bytes).map_err(|cause| cause.to_string());
        let model = guarded(load).map_err(|cause| format!("this is no ONNX model that can be run here: {cause}"))?;
        match model.input_ids().len() {
            1 => Ok(Self { model, idle: Mutex::default() }),
            inputs => Err(format!("an encoder takes one input, of samples, and this takes {inputs}")),
        }
    }

    /// The input's dimensions, as far as they are fixed.
    pub fn shape(&self) -> Vec<Option<usize>> {
        let fixed = |dimension: Dimension| if let Dimension::Fixed(size) = dimension { Some(size) } else { None };
        self.model.input_shape(0).map_or(vec![None; 2], |shape| shape.into_iter().map(fixed).collect())
    }

    pub fn outputs(&self) -> Vec<&str> {
        self.model.output_ids().iter().filter_map(|&id| self.model.node_info(id)?.name()).collect()
    }

    /// All the values of some outputs, for one window.
    pub fn run(&self, window: &[f32], outputs: &[&str]) -> Result<Vec<Vec<f32>>, String> {
        let mut shape = vec![1; self.shape().len().max(2) - usize::from(self.shape().len() < 2)];
        shape.last_mut().into_iter().for_each(|last| *last = window.len());
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let pool = idle().pop().unwrap_or_else(|| Arc::new(ThreadPool::with_num_threads(1)));
        let run = || {
            let input = ValueView::from_shape(&shape, window).map_err(|cause| cause.to_string())?;
            let ids = outputs.iter().map(|name| self.model.node_id(name)).collect::<Result<Vec<_>, _>>();
            let options = RunOptions::default().with_thread_pool(Some(pool.clone()));
            let values = ids
                .and_then(|ids| self.model.run(vec![(self.model.input_ids()[0], input.into())], &ids, Some(options)));
            let floats =
                |value: rten::Value| value.into_tensor::<f32>().map(|tensor| tensor.into_data()).unwrap_or_default();
            Ok(values.map_err(|cause| cause.to_string())?.into_iter().map(floats).collect())
        };
        // A rayon thread that waited on the pool would start on more windows meanwhile. One that waits on a thread cannot.
        let outcome = std::thread::scope(|scope| scope.spawn(|| guarded(run)).join()).expect("panics are caught");
        idle().push(pool);
        outcome.map_err(|cause| format!("the encoder failed on a window of {} samples: {cause}", window.len()))
    }
}
