//! Keeps the two ends of a command's output in memory, and the rest in a file.

use std::collections::VecDeque;
use std::io::Write;

use tempfile::{NamedTempFile, TempPath};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::os::text;

const SPILL_LIMIT: u64 = 64 << 20;
const CHUNK: usize = 64 << 10;

pub struct Capture {
    limit: usize,
    /// The first quarter of the limit. Errors are mostly at the end, which gets the rest.
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: u64,
    reported: u64,
    spill: Option<NamedTempFile>,
    chunk: Vec<u8>,
}

impl Capture {
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            head: Vec::new(),
            tail: VecDeque::new(),
            total: 0,
            reported: 0,
            spill: None,
            chunk: Vec::with_capacity(CHUNK),
        }
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    /// Reads once, and returns whether there may be more. It is safe to cancel.
    pub async fn read_from(&mut self, source: &mut (impl AsyncRead + Unpin)) -> bool {
        self.chunk.clear();
        let length = source.read_buf(&mut self.chunk).await.unwrap_or(0);
        self.spill_chunk();
        let (for_head, for_tail) = self.chunk.split_at(length.min(self.limit / 4 - self.head.len()));
        self.head.extend(for_head);
        self.tail.extend(for_tail);
        self.tail.drain(..self.tail.len().saturating_sub(self.limit - self.head.len()));
        self.total += length as u64;
        length > 0
    }

    /// The file is a convenience, so a full disk only means that there is none.
    fn spill_chunk(&mut self) {
        let limit = self.limit as u64;
        if self.total <= limit && self.total + self.chunk.len() as u64 > limit {
            let so_far = self.kept();
            let file = tempfile::Builder::new().prefix("tau-output-").suffix(".log").tempfile();
            self.spill = file.and_then(|mut file| file.write_all(&so_far).map(|()| file)).ok();
        }
        if self.total < SPILL_LIMIT {
            self.spill.take_if(|file| file.write_all(&self.chunk).is_err());
        }
    }

    fn kept(&self) -> Vec<u8> {
        self.head.iter().chain(&self.tail).copied().collect()
    }

    /// The newest output that has not been taken yet, up to its last whole character.
    pub fn take_unreported(&mut self) -> Option<String> {
        let kept =
            if self.total > self.limit as u64 { self.tail.iter().copied().collect() } else { self.kept() };
        let new = &kept[kept.len().saturating_sub((self.total - self.reported) as usize)..];
        let unfinished = new.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        self.reported = self.total - unfinished as u64;
        Some(String::from_utf8_lossy(&new[..new.len() - unfinished]).into_owned())
            .filter(|text| !text.is_empty())
    }

    pub fn finish(mut self) -> (String, Option<TempPath>) {
        if self.total <= self.limit as u64 {
            return (text::decode(&self.kept()).into_owned(), None);
        }
        let missing = self.total - self.limit as u64;
        let rest = match &self.spill {
            Some(file) if self.total > SPILL_LIMIT => {
                format!("The first 64 MiB are in {}", file.path().display())
            }
            Some(file) => format!("All of it is in {}", file.path().display()),
            None => "Narrow the command to see them".to_owned(),
        };
        let (head, tail) = (text::decode(&self.head), String::from_utf8_lossy(self.tail.make_contiguous()));
        (
            format!("{head}\n[{missing} bytes left out. {rest}]\n{tail}"),
            self.spill.map(NamedTempFile::into_temp_path),
        )
    }
}
