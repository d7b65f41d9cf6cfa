//! Writes one buffer to a pack while the next is filled: [`WriteBehind`].

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::{Mutex, MutexGuard};
use rt_core::operator::unaccounted;

use super::scratch::PackFile;
use crate::mapping::Mapping;

/// At most one write is under way, so they stay in order.
pub(super) struct WriteBehind {
    file: Arc<Mutex<PackFile>>,
    /// The buffer that is being written, or was last.
    other: Option<Arc<Mapping>>,
    writer: Option<JoinHandle<io::Result<()>>>,
}

impl WriteBehind {
    pub(super) fn new(file: PackFile) -> Self {
        Self { file: Arc::new(Mutex::new(file)), other: None, writer: None }
    }

    /// The file, once the write that is under way has succeeded.
    pub(super) fn file(&mut self) -> io::Result<MutexGuard<'_, PackFile>> {
        if let Some(writer) = self.writer.take() {
            writer.join().map_err(|_| io::Error::other("the writing thread panicked"))??;
        }
        Ok(self.file.lock())
    }

    /// Starts to append the first `len` bytes of `buffer`, and leaves another buffer in its place.
    pub(super) fn append(
        &mut self,
        buffer: &mut Mapping,
        len: usize,
        offset: u64,
    ) -> io::Result<()> {
        drop(self.file()?);
        let spare = self.other.take().and_then(Arc::into_inner);
        let spare = spare.map_or_else(|| Mapping::for_direct_io(buffer.len()), Ok)?;
        let full = self.other.insert(Arc::new(std::mem::replace(buffer, spare)));
        let (file, bytes) = (Arc::clone(&self.file), Arc::clone(full));
        let write = move || unaccounted(|| file.lock().append(&bytes[..len], offset));
        self.writer = thread::Builder::new().name("qoe-io".to_owned()).spawn(write).ok();
        match self.writer {
            Some(_) => Ok(()),
            None => self.file.lock().append(&full[..len], offset),
        }
    }
}

/// A save that has failed removes its pack next.
impl Drop for WriteBehind {
    fn drop(&mut self) {
        _ = self.file();
    }
}
