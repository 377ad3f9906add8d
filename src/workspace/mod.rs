//! Named collections of traces, and the questions that span them.

pub mod catalog;
pub mod export;
pub mod lessons;
mod parquet;
pub mod review;
pub mod sessions;
pub mod similar;
pub mod tidy;
