//! The headers of a tool's request that say what is asked for, such as a tenant or a language.
//!
//! Any header may do that, so one counts unless its name shows that it does not.

use http::HeaderMap;

use super::headers::{ALWAYS_MATCHED, may_be_secret};
use crate::secrets::{self, Masker};

/// These say how a request travels and which client sent it.
const TRANSPORT: &str = "accept-encoding baggage cache-control connection content-encoding \
    content-length content-md5 content-type expect forwarded host if-modified-since if-none-match \
    keep-alive last-event-id newrelic origin pragma priority referer te trailer transfer-encoding \
    upgrade upgrade-insecure-requests via";
/// The headers that start in these ways belong to a client's library, a browser, a proxy or a tracer.
const TRANSPORT_PREFIXES: &str = "amz-sdk- anthropic- b3 langsmith- mcp- openai- ot- proxy- sec- sw8 x-amz-checksum- \
    x-amz-sdk- x-amzn- x-b3- x-datadog- x-fern- x-forwarded- x-goog-api-client x-goog-gcs- \
    x-retake- x-stainless-";
/// A header with one of these words in its name is new in each request, or tells a client's version.
const VOLATILE_WORDS: &str = "activity agent attempt checksum correlation csrf deadline delivery \
    digest dpop elapsed hash hmac invocation nonce retry sdk session sha256 sig sign signature span \
    telemetry timeout timestamp trace transaction xsrf";
/// So is one that has one of these anywhere in its name.
const VOLATILE_PARTS: &str = "amz-date client-cpu client-info client-meta client-name client-os \
    client-sku client-ver correlationid dedup idempot message-id ms-date operation-id repeatability \
    request-id requestid run-id sessionid svix-id traceid traceparent tracestate useragent webhook-id";
/// A header's name has lost its capitals, so `AccessKey` no longer reads as two words.
const CREDENTIAL_PARTS: &str = "access bearer jwt licen";

pub fn is_meaningful(name: &str) -> bool {
    let has_word = |list: &str| name.split('-').any(|word| list.split(' ').any(|it| it == word));
    let has_part = |list: &str| list.split(' ').any(|part| name.contains(part));
    let is_transport = TRANSPORT.split(' ').any(|listed| listed == name)
        || TRANSPORT_PREFIXES.split(' ').any(|prefix| name.starts_with(prefix));
    let is_volatile = name == "date" || has_word(VOLATILE_WORDS) || has_part(VOLATILE_PARTS);
    let is_credential = may_be_secret(name)
        || secrets::names_a_secret(name)
        || name.ends_with("key")
        || has_word("otp pin")
        || has_part(CREDENTIAL_PARTS);
    !is_transport && !is_volatile && !is_credential
}

/// The meaningful headers as they are stored and compared, in the order of their names.
pub fn stored(headers: &HeaderMap, masker: &mut Masker) -> Vec<(String, String)> {
    let mut stored = Vec::new();
    for name in headers.keys().filter(|name| is_meaningful(name.as_str())) {
        let values = headers.get_all(name).iter().map(|it| String::from_utf8_lossy(it.as_bytes()));
        let value = values.collect::<Vec<_>>().join(", ");
        // Some clients say that they accept anything, and others say nothing.
        if !matches!(value.as_str(), "*" | "*/*") {
            let is_standard = name == "accept" || ALWAYS_MATCHED.contains(&name.as_str());
            let value = if is_standard { value } else { stored_value(&value, masker) };
            stored.push((name.as_str().to_owned(), value));
        }
    }
    stored.sort();
    stored
}

/// A random value may be a key under a name that does not show it. Nobody can guess it, so its digest
/// needs no salt, and a redacted copy still matches.
fn stored_value(value: &str, masker: &mut Masker) -> String {
    let mut words = value.split([' ', ',', ';', '=']);
    if words.any(|word| secrets::looks_random(word.as_bytes())) {
        format!("[digest h{}]", &blake3::hash(value.as_bytes()).to_hex()[..16])
    } else {
        masker.mask_text(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::net::headers::to_map;

    fn kept(name: &str, value: &str) -> Option<String> {
        let headers = to_map(&[(name.into(), value.into())]);
        stored(&headers, &mut Masker::credentials_only([1; 16])).pop().map(|(_, value)| value)
    }

    #[test]
    fn what_is_asked_for_is_kept_and_what_changes_with_each_request_is_not() {
        for (name, value) in [
            ("x-tenant-id", "acme"),
            ("x-timezone", "Europe/Paris"),
            ("x-assignee", "ann"),
            ("x-as-of-date", "2031-05-20"),
            ("accept-language", "de-CH, fr;q=0.8"),
            ("accept", "application/vnd.github.raw+json"),
            ("notion-version", "2022-06-28"),
            ("range", "bytes=0-99"),
            ("x-amz-target", "DynamoDB_20120810.GetItem"),
        ] {
            assert_eq!(kept(name, value).as_deref(), Some(value), "{name}");
        }
        let left_out = "idempotency-key x-request-id traceparent x-amz-date x-amz-content-sha256 \
            user-agent x-stainless-retry-count x-hub-signature-256 authorization cookie apikey \
            accesskey x-jwt x-pin x-elastic-client-meta x-ms-useragent";
        for name in left_out.split(' ') {
            assert_eq!(kept(name, "anything"), None, "{name}");
        }
        assert_eq!(kept("accept", "*/*"), None);
    }

    #[test]
    fn a_value_that_may_be_a_key_is_compared_without_being_stored() {
        let values = ["9fK2mQ7xLp4Zr8TbV1wYc6Hd", "0b9f6c1e-7a52-4d3b-9c0e-2f1a8d4e6b77"];
        let [one, other] = values.map(|value| kept("x-shop", value).unwrap());
        assert!(one.starts_with("[digest ") && other.starts_with("[digest ") && one != other);
    }
}
