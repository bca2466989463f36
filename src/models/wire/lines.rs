//! Splits a byte stream into lines, so that no character is decoded in halves.

use crate::agent::{ModelError, ModelErrorKind};

const LINE_LIMIT: usize = 64 << 20;

#[derive(Debug, Default)]
pub struct Lines {
    unfinished: Vec<u8>,
}

impl Lines {
    /// Calls `each` for every line that `chunk` completes and that is not blank.
    pub fn push(
        &mut self,
        chunk: &[u8],
        mut each: impl FnMut(&str) -> Result<(), ModelError>,
    ) -> Result<(), ModelError> {
        let mut start = 0;
        for end in memchr::memchr2_iter(b'\n', b'\r', chunk) {
            self.unfinished.extend_from_slice(&chunk[start..end]);
            start = end + 1;
            if !self.unfinished.is_empty() {
                each(&crate::os::text::decode(&self.unfinished))?;
                self.unfinished.clear();
            }
        }
        self.unfinished.extend_from_slice(&chunk[start..]);
        if self.unfinished.len() > LINE_LIMIT {
            return Err(ModelError::new(ModelErrorKind::Failed, "the reply has a line of more than 64 MiB"));
        }
        Ok(())
    }
}
