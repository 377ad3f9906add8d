//! Proves to a provider who sends a request.
//!
//! Signing is the last thing done to a request, and it sees all of it. So a scheme that covers the
//! address and the body, such as that of AWS, is one more variant here.

use super::client::Outgoing;

pub enum Signer {
    Unsigned,
    Bearer(String),
    KeyHeader { name: &'static str, key: String },
}

impl Signer {
    /// A key that no header can hold is left out, and the provider then says that it is missing.
    pub fn sign(&self, mut request: Outgoing) -> Outgoing {
        let (name, value) = match self {
            Self::Unsigned => return request,
            Self::Bearer(key) => ("authorization", format!("Bearer {key}")),
            Self::KeyHeader { name, key } => (*name, key.clone()),
        };
        if let Ok(value) = value.parse() {
            request.headers.insert(name, value);
        }
        request
    }
}
