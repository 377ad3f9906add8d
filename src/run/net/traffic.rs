//! What a request is for, as far as its address and its body tell.

use memchr::memmem;
use serde::Deserialize;

use super::action_urls::asks_for_a_change;
use super::urls::{self, Address};
use crate::base::config::{self, variable};
use crate::base::error::{Error, Result};
use crate::protocol::{BedrockPath, describe, detect};
use crate::trace::Protocol;

/// Each is a host, which stands for its subdomains too, and perhaps the start of a path.
const TELEMETRY: [&str; 19] = [
    "smith.langchain.com/runs",
    "api.openai.com/v1/traces",
    "api.anthropic.com/api/event_logging",
    "api.anthropic.com/api/claude_code/metrics",
    "statsig.anthropic.com",
    "ingest.sentry.io",
    "ingest.us.sentry.io",
    "ingest.de.sentry.io",
    "i.posthog.com",
    "app.posthog.com/batch",
    "app.posthog.com/capture",
    "telemetry.crewai.com",
    "logfire-us.pydantic.dev/v1",
    "logfire-eu.pydantic.dev/v1",
    "http-intake.logs.datadoghq.com",
    "api.segment.io",
    "api.honeycomb.io/v1",
    "play.googleapis.com/log",
    "ab.chatgpt.com/otlp",
];
/// Collectors that users host themselves are known by their paths.
const TELEMETRY_PATHS: [&str; 5] = [
    "/runs/multipart",
    "/api/public/ingestion",
    "/api/public/otel/",
    "/v1/traces/ingest",
    "/envelope/",
];
const OTLP_PATHS: [&str; 3] = ["/v1/traces", "/v1/metrics", "/v1/logs"];
const OTLP_GRPC_PORT: u16 = 4317;

/// Only reads stay live at these, so that a rerun publishes no package.
const DOWNLOADS: [&str; 18] = [
    "pypi.org/simple",
    "files.pythonhosted.org",
    "registry.npmjs.org",
    "registry.yarnpkg.com",
    "jsr.io",
    "index.crates.io",
    "static.crates.io",
    "proxy.golang.org",
    "sum.golang.org",
    "conda.anaconda.org",
    "repo.anaconda.com",
    "index.rubygems.org",
    "repo.maven.apache.org",
    "repo1.maven.org",
    "openaipublic.blob.core.windows.net",
    "hf.co",
    "github.com/openai/plugins",
    "api.github.com/repos/openai/plugins",
];
/// Coding agents fetch their plugins and feature flags here, in part with a POST.
const AGENT_UPDATES: [&str; 2] =
    ["github.com/openai/plugins.git/git-upload-pack", "api.anthropic.com/api/eval"];
/// These take uploads as well, so a connection that cannot be read is not let through to them.
const TAKE_UPLOADS: [&str; 4] = ["registry.npmjs.org", "registry.yarnpkg.com", "jsr.io", "hf.co"];
const PACKAGE_MANAGERS: [&str; 6] = ["uv/", "pip/", "poetry/", "npm/", "pnpm/", "yarn/"];
const TOKEN_HOSTS: [&str; 6] = [
    "169.254.170.23",
    "sts.googleapis.com",
    "oauth2.googleapis.com",
    "metadata.google.internal",
    "169.254.169.254",
    "169.254.170.2",
];
/// Endpoints at which a provider computes something and keeps nothing.
const COMPUTATIONS: [&str; 16] = [
    "/embeddings",
    "/embed",
    "/rerank",
    "/moderations",
    "/completions",
    "/tokenize",
    "/count_tokens",
    "/input_tokens",
    "/api/generate",
    "/api/show",
    "/audio/speech",
    "/audio/transcriptions",
    "/images/generations",
    ":countTokens",
    ":embedContent",
    ":batchEmbedContents",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// The request is recorded, and a rerun replays or holds it.
    Ordinary,
    /// The request is not stored, and a rerun drops it.
    Telemetry,
    /// The request fetches a token or a package. It is not stored, and a rerun sends it.
    Live,
    /// The request trades a refresh token, which the server may replace. It is not stored.
    Refresh,
}

/// What sending a request would do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Nature {
    Read,
    /// The request costs money and changes nothing, as an embedding does.
    Computation,
    Write,
}

fn is_safe_method(method: &str) -> bool {
    matches!(method, "GET" | "HEAD" | "OPTIONS")
}

impl Nature {
    /// `is_for_provider` says that the request goes to a server of models.
    pub fn of(method: &str, path: &str, is_for_provider: bool) -> Self {
        let computes = COMPUTATIONS.iter().any(|end| urls::endpoint(path).ends_with(end))
            || BedrockPath::of(path).is_some();
        match method {
            _ if is_safe_method(method) && !asks_for_a_change(path) => Self::Read,
            "POST" if is_for_provider && computes => Self::Computation,
            _ => Self::Write,
        }
    }
}

/// A request, as far as its purpose depends on it.
pub struct RequestOutline<'a> {
    pub address: &'a Address,
    pub method: &'a str,
    pub path: &'a str,
    pub user_agent: &'a str,
    pub body: &'a [u8],
}

/// The `[network]` settings.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TrafficRules {
    telemetry: Vec<String>,
    live: Vec<String>,
}

/// Without a `path`, as for a connection that is not read, only a whole host is matched.
fn is_at(place: &str, address: &Address, path: Option<&str>) -> bool {
    let place = place.split_once("://").map_or(place, |(_, rest)| rest).trim_end_matches('/');
    let (host, start) = place.split_at(place.find('/').unwrap_or(place.len()));
    let is_below =
        address.host.strip_suffix(host).is_some_and(|it| it.is_empty() || it.ends_with('.'));
    (is_below || address.to_string() == host) && path.unwrap_or_default().starts_with(start)
}

fn is_at_any(places: &[impl AsRef<str>], address: &Address, path: Option<&str>) -> bool {
    places.iter().any(|place| is_at(place.as_ref(), address, path))
}

fn is_token_host(address: &Address) -> bool {
    let is_amazons = ["sts.", "portal.sso."].iter().any(|start| address.host.starts_with(start))
        && address.host.ends_with(".amazonaws.com");
    is_amazons || TOKEN_HOSTS.contains(&address.host.as_str())
}

fn asks_for_token(request: &RequestOutline) -> bool {
    let holds = |text: &str| memmem::find(request.body, text.as_bytes()).is_some();
    let endpoint = urls::endpoint(request.path).trim_end_matches('/');
    let is_oauth = endpoint.ends_with("token")
        && (holds("grant_type") || holds("grantType") || request.path.contains("grant_type="));
    is_token_host(request.address) || (request.method == "POST" && is_oauth)
}

fn may_spend_token(request: &RequestOutline) -> bool {
    let grant = "refresh_token";
    let refreshes =
        memmem::find(request.body, grant.as_bytes()).is_some() || request.path.contains(grant);
    // Google and Microsoft keep a refresh token valid after its use.
    refreshes
        && !is_token_host(request.address)
        && request.address.host != "login.microsoftonline.com"
}

/// Whether the `response` to a refresh shows that the token in the `request` is still the one to
/// use.
pub fn keeps_refresh_token(request: &[u8], response: &[u8]) -> bool {
    let Ok(given) = serde_json::from_slice::<serde_json::Value>(response) else { return false };
    let sent = String::from_utf8_lossy(request);
    let was_sent =
        |token: &str| sent.contains(token) || urls::percent_decoded(&sent).contains(token);
    given["access_token"].is_string() && given["refresh_token"].as_str().is_none_or(was_sent)
}

fn is_telemetry(request: &RequestOutline) -> bool {
    let endpoint = urls::endpoint(request.path);
    let agent = request.user_agent;
    let is_read = is_safe_method(request.method);
    if agent.starts_with("langsmith-") {
        // The same client pulls prompts and data sets, which a rerun needs.
        return endpoint.ends_with("/info")
            || (!is_read && endpoint.contains("/runs") && !endpoint.ends_with("/query"));
    }
    // The first field of each OTLP message in protobuf has the tag 0x0a.
    let is_otlp = agent.starts_with("OTel-")
        || request.body.starts_with(b"\x0a")
        || request.body.starts_with(b"{\"resource");
    let has_known_path = TELEMETRY_PATHS.iter().any(|path| endpoint.contains(path))
        || (is_otlp && OTLP_PATHS.iter().any(|path| endpoint.ends_with(path)));
    !is_read && (has_known_path || is_at_any(&TELEMETRY, request.address, Some(endpoint)))
}

impl TrafficRules {
    /// A project's file comes with a checkout, so only the user's own can let a request through.
    pub fn load() -> Result<Self> {
        let (project, mut rules): (Self, Self) =
            (config::project("network")?, config::user("network")?);
        if project.live != rules.live && !project.live.is_empty() {
            return Err(Error::new("`live` under `[network]` cannot be set for a project")
                .hint(format!("move it to {}", config::user_file().display())));
        }
        rules.telemetry.extend(project.telemetry);
        Ok(rules)
    }

    pub fn purpose_of_request(&self, request: &RequestOutline) -> Purpose {
        let address = request.address;
        let path = Some(request.path);
        let is_package_manager =
            PACKAGE_MANAGERS.iter().any(|name| request.user_agent.starts_with(name));
        let only_reads =
            is_safe_method(request.method) || request.path.contains("/-/npm/v1/security/");
        let is_download =
            only_reads && (is_package_manager || is_at_any(&DOWNLOADS, address, path));
        if is_at_any(&self.telemetry, address, path) || is_telemetry(request) {
            Purpose::Telemetry
        } else if is_at_any(&self.live, address, path)
            || is_download
            || is_at_any(&AGENT_UPDATES, address, path)
        {
            Purpose::Live
        } else if asks_for_token(request) {
            if may_spend_token(request) { Purpose::Refresh } else { Purpose::Live }
        } else {
            Purpose::Ordinary
        }
    }

    pub fn purpose_of_connection(&self, address: &Address) -> Purpose {
        let collector = variable("OTEL_EXPORTER_OTLP_ENDPOINT").and_then(|url| Address::of(&url));
        let is_collector = address.port == OTLP_GRPC_PORT || collector.as_ref() == Some(address);
        let is_download = address.host == "pypi.org"
            || (is_at_any(&DOWNLOADS, address, None) && !is_at_any(&TAKE_UPLOADS, address, None));
        if is_collector
            || is_at_any(&self.telemetry, address, None)
            || is_at_any(&TELEMETRY, address, None)
        {
            Purpose::Telemetry
        } else if is_download || is_token_host(address) || is_at_any(&self.live, address, None) {
            Purpose::Live
        } else {
            Purpose::Ordinary
        }
    }
}

/// The protocol of a model call to any host. A path is not enough there, because a service that
/// sends e-mail has `/messages` too.
pub fn model_protocol(method: &str, path: &str, body: &[u8]) -> Option<Protocol> {
    detect(method, path).filter(|protocol| (describe(*protocol).is_call_body)(body))
}

#[cfg(test)]
mod tests {
    use super::Purpose::*;
    use super::*;

    #[test]
    fn only_telemetry_is_dropped_and_only_tokens_and_downloads_stay_live() {
        let rules = TrafficRules { telemetry: vec!["logs.example/in".into()], live: Vec::new() };
        let cases = [
            ("POST https://api.smith.langchain.com/runs/batch", "", "", Telemetry),
            ("GET http://localhost:1984/info", "langsmith-py/0.4", "", Telemetry),
            (
                "GET https://api.smith.langchain.com/commits/-/prompt",
                "langsmith-py/0.4",
                "",
                Ordinary,
            ),
            ("POST http://localhost:4318/v1/traces", "", "\x0a\x02", Telemetry),
            ("POST https://shop.example/v1/logs", "", r#"{"order": 1}"#, Ordinary),
            ("POST https://o1.ingest.sentry.io/api/2/store", "", "", Telemetry),
            ("POST https://eu.logs.example/in/7", "", "", Telemetry),
            ("POST https://catalogs.example/in/7", "", "", Ordinary),
            ("POST https://id.example/oauth/token", "", "grant_type=client_credentials", Live),
            ("POST https://pay.example/v1/token", "", "card=4242", Ordinary),
            ("POST https://sts.eu-west-1.amazonaws.com/", "", "Action=AssumeRole", Live),
            ("GET https://portal.sso.eu-west-1.amazonaws.com/federation/credentials", "", "", Live),
            ("GET https://packages.example/simple/httpx/", "uv/0.9", "", Live),
            ("GET https://registry.npmjs.org/zod", "", "", Live),
            ("PUT https://registry.npmjs.org/zod", "npm/11", "", Ordinary),
        ];
        for (line, user_agent, body, expected) in cases {
            let (method, url) = line.split_once(' ').unwrap();
            let (address, path) = (&Address::of(url).unwrap(), &url[urls::origin(url).len()..]);
            let request =
                RequestOutline { address, method, path, user_agent, body: body.as_bytes() };
            assert_eq!(rules.purpose_of_request(&request), expected, "{line}");
        }
        let unread = |url| rules.purpose_of_connection(&Address::of(url).unwrap());
        assert_eq!(unread("https://files.pythonhosted.org"), Live);
        assert_eq!(unread("https://upload.pypi.org"), Ordinary);
        assert_eq!(unread("https://registry.npmjs.org"), Ordinary);
        assert_eq!(unread("https://api.openai.com"), Ordinary);
    }

    #[test]
    fn a_path_alone_does_not_make_a_model_call() {
        let protocol = |path, body: &str| model_protocol("POST", path, body.as_bytes());
        assert_eq!(
            protocol("/v1/messages", r#"{"model":"m","messages":[]}"#),
            Some(Protocol::Anthropic)
        );
        assert_eq!(protocol("/v1/messages", r#"{"messages":[{"to":"+15550100"}]}"#), None);
        assert_eq!(protocol("/surveys/7/responses", r#"{"input":"yes"}"#), None);
    }
}
