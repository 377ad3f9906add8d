//! What a search found: its query, and each document, which can be edited.

use serde_json::Value;

use super::{body, edit, size, strong};
use crate::trace::{Change, Label, document_texts, value_text};
use crate::tui::kit::*;

pub fn items(at: &Selection) -> Result<Vec<Item>> {
    let json = at.trace.text(at.step.output)?;
    let found: Value = serde_json::from_str(&json).unwrap_or_default();
    let original = at.step.replaces.filter(|_| at.step.has(Label::Edited));
    let original = original.map(|id| at.trace.text(at.trace.step(id).output)).transpose()?;
    let original = document_texts(&original.unwrap_or_default());

    let query = found["query"].as_str().map(body);
    let mut items = vec![Item::heading(strong("retrieval", Style::new())).children(query)];
    let texts = document_texts(&json);
    let has_documents = !texts.is_empty();
    for (index, text) in texts.into_iter().enumerate() {
        let (document, number) = (&found["documents"][index], index + 1);
        let mut title = Line::from(strong(format!("document {number}"), theme().tool));
        for (key, label) in [("id", ""), ("score", "score ")] {
            let value = Some(&document[key]).filter(|value| !value.is_null());
            title.extend(value.map(|value| dim(format!("  {label}{}", value_text(value)))));
        }
        let shown = match original.get(index).filter(|old| **old != text) {
            Some(old) => Item::diff(old, &text),
            None => body(&text),
        };
        let heading = Item::heading(title).aside(size(text.len())).children([shown]);
        items.extend([Item::blank(), heading.link(edit(Change::Document { number, text }))]);
    }
    let details = Item::heading(dim("details")).children([body(&json)]).open(!has_documents);
    items.extend([Item::blank(), details]);
    Ok(items)
}
