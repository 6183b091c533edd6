//! Plain data as bytes, which are refused if they are damaged or come from another version.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Result;
use crate::error::invalid;

/// A value as a message: postcard's bytes, and then a checksum of them and of the crate's version.
pub fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = postcard::to_allocvec(value).expect("messages are plain data");
    bytes.extend(checksum(&bytes).to_le_bytes());
    bytes
}

/// The value in a message from the same version of this crate.
pub fn decode<T: DeserializeOwned>(message: &[u8]) -> Result<T> {
    (message.split_last_chunk())
        .filter(|(bytes, sum)| checksum(bytes).to_le_bytes() == **sum)
        .and_then(|(bytes, _)| postcard::from_bytes(bytes).ok())
        .ok_or_else(|| {
            invalid!("a message is damaged, or the workers run another version of fast_cluster")
        })
}

/// What tells one message from another: its checksum.
pub(super) fn id_of(message: &[u8]) -> [u8; 4] {
    message.last_chunk().copied().unwrap_or_default()
}

fn checksum(bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(env!("CARGO_PKG_VERSION").as_bytes());
    hasher.update(bytes);
    hasher.finalize()
}
