//! What stands for the runtime in a build without one.

pub enum Runtime {}

impl Runtime {
    pub fn load(_bytes: Vec<u8>) -> Result<Self, String> {
        Err("this build cannot run an encoder: build it with the Cargo feature `encoder`".into())
    }

    pub fn shape(&self) -> Vec<Option<usize>> {
        match *self {}
    }

    pub fn outputs(&self) -> Vec<&str> {
        match *self {}
    }

    pub fn run(&self, _window: &[f32], _outputs: &[&str]) -> Result<Vec<Vec<f32>>, String> {
        match *self {}
    }
}
