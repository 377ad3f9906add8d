//! What Retake knows about the coding agents that users run as they come, with no SDK in them.

pub mod background;
pub mod calls;
pub mod claude_settings;
mod command;
pub mod hook;
pub mod instructions;
pub mod launch;
pub mod private_copy;
pub mod tools;

pub use command::{AgentCommand, only_resumes};

pub use crate::import::sessions::Agent as CodingAgent;

/// What a run needs to know of each.
impl CodingAgent {
    /// How the agent is told to do one task and exit.
    pub fn headless_command(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude -p",
            Self::Codex => "codex exec",
            Self::GeminiCli => "gemini -p",
            Self::Opencode => "opencode run",
        }
    }

    /// Whether Retake freezes its built-in tools.
    pub fn has_tool_hook(self) -> bool {
        matches!(self, Self::ClaudeCode | Self::Codex)
    }

    /// The locations in its requests that name the session or the machine. No model sees them.
    pub fn labels(self) -> &'static [&'static str] {
        match self {
            Self::ClaudeCode => &["/metadata"],
            Self::Codex => &[
                "/client_metadata",
                "/prompt_cache_key",
                "/input/*/id",
                "/input/*/internal_chat_message_metadata_passthrough",
            ],
            Self::GeminiCli | Self::Opencode => &[],
        }
    }
}
