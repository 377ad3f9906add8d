//! What a program's search found: an event with the hook API's `documents`.

use serde_json::Value;

use super::{Kind, Step};

impl Step {
    pub fn is_retrieval(&self) -> bool {
        self.kind == Kind::Event && self.name == "retrieval" && self.http.is_none()
    }
}

/// The text of each document in a retrieval's JSON. It is empty for one that has none.
pub fn document_texts(json: &str) -> Vec<String> {
    let value: Value = serde_json::from_str(json).unwrap_or_default();
    let documents = value["documents"].as_array().into_iter().flatten();
    documents.map(|document| document["text"].as_str().unwrap_or_default().into()).collect()
}
