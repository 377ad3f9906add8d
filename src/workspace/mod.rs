//! Named collections of traces, and the questions that span them.

pub mod cases;
pub mod catalog;
pub mod causes;
pub mod export;
pub mod lessons;
mod parquet;
pub mod redaction;
pub mod review;
pub mod sessions;
pub mod similar;
pub mod tidy;
