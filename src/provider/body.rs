//! Reading a body whole, within the memory that it may take.

use std::{error::Error, time::Duration};

use bytes::Bytes;
use futures::FutureExt;
use http_body::Body;
use http_body_util::BodyExt;
use hyper::body::Incoming;

use super::{Claim, OutOfMemory, Share, max_body_bytes, memory::UNCOUNTED_BYTES};

#[derive(Debug)]
pub enum ReadError {
    TooLarge,
    OutOfMemory,
    Stalled,
    Broken(Box<dyn Error + Send + Sync>),
}

impl From<OutOfMemory> for ReadError {
    fn from(_: OutOfMemory) -> Self {
        Self::OutOfMemory
    }
}

/// Growing bytes that count against the limit until their last reader lets go.
#[derive(Debug, Default)]
pub struct Buffer {
    bytes: Vec<u8>,
    claim: Claim,
}

impl Buffer {
    fn make_room(&mut self, size: usize) -> Result<(), ReadError> {
        if size > max_body_bytes() {
            return Err(ReadError::TooLarge);
        }
        self.claim.resize(size.max(self.claim.bytes()))?;
        self.bytes.reserve(size - self.bytes.len());
        Ok(())
    }

    pub fn push(&mut self, chunk: &[u8]) -> Result<(), ReadError> {
        self.make_room(self.bytes.len() + chunk.len())?;
        self.bytes.extend_from_slice(chunk);
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub fn freeze(self) -> Bytes {
        if self.claim.bytes() == 0 { self.bytes.into() } else { Bytes::from_owner(self) }
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

pub async fn read_body(body: &mut reqwest::Body, limit: usize) -> Result<Bytes, ReadError> {
    read(body, limit, None).await
}

/// Gives up on a client that sends nothing for `patience`.
pub async fn read_request(
    body: &mut Incoming,
    share: &Share,
    patience: Duration,
) -> Result<Bytes, ReadError> {
    read(body, max_body_bytes(), Some((share, patience))).await
}

async fn read<B>(
    body: &mut B,
    limit: usize,
    client: Option<(&Share, Duration)>,
) -> Result<Bytes, ReadError>
where
    B: Body<Data = Bytes, Error: Error + Send + Sync + 'static> + Unpin,
{
    let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    if announced > limit {
        return Err(ReadError::TooLarge);
    }
    let (share, patience) = client.unzip();
    let may_count = body.size_hint().upper().is_none_or(|size| size > UNCOUNTED_BYTES as u64);
    let claim = Claim::within(share.filter(|_| may_count).cloned());
    let mut buffer = Buffer { bytes: Vec::new(), claim };
    if announced > UNCOUNTED_BYTES {
        buffer.make_room(announced)?;
    }
    loop {
        // A timer is set only when there is something to wait for.
        let frame = match (body.frame().now_or_never(), patience) {
            (Some(frame), _) => frame,
            (None, None) => body.frame().await,
            (None, Some(patience)) => tokio::time::timeout(patience, body.frame())
                .await
                .map_err(|_| ReadError::Stalled)?,
        };
        let Some(frame) = frame else { return Ok(buffer.freeze()) };
        let Ok(chunk) = frame.map_err(|error| ReadError::Broken(error.into()))?.into_data() else {
            continue;
        };
        if buffer.bytes.len() + chunk.len() > limit {
            return Err(ReadError::TooLarge);
        }
        if buffer.is_empty() && chunk.len() <= UNCOUNTED_BYTES && body.is_end_stream() {
            return Ok(chunk);
        }
        buffer.push(&chunk)?;
    }
}
