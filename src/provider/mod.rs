//! One call to one provider: its credentials, TLS, guards and size limits.

mod body;
mod endpoint;
mod memory;
mod oauth;
mod payload;
mod stream;
mod transport;
mod upstream;

pub use body::{Buffer, ReadError, read_body, read_request};
pub use endpoint::{Endpoint, SecretHeaders};
pub use memory::{Claim, OutOfMemory, Share, max_body_bytes, set_memory_limit};
pub use payload::Payload;
pub use stream::TokenStream;
pub use transport::{Transport, Transports, check_url, connect_tcp, network_failure};
pub use upstream::{Answer, AnswerBody, CallError, Rejection, Upstream};
