//! JSON that is kept compressed until it is needed.

use serde::de::DeserializeOwned;

#[derive(Clone, Debug)]
pub struct Packed(Box<[u8]>);

impl Packed {
    pub fn new(json: &str) -> Self {
        // A copy, since the compressor's own buffer has room for the worst case.
        Self(lz4_flex::block::compress_prepend_size(json.as_bytes()).as_slice().into())
    }

    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    pub fn decode<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(&lz4_flex::block::decompress_size_prepended(&self.0).ok()?).ok()
    }
}
