//! Knows an address that asks for a change, though it is fetched with a GET.
//!
//! HTTP says that a GET changes nothing. Some servers, such as Telegram's, take one all the same.

use heck::ToSnakeCase;

use super::urls;

const VERBS: [&str; 46] = [
    "activate",
    "add",
    "approve",
    "buy",
    "cancel",
    "charge",
    "clear",
    "confirm",
    "create",
    "deactivate",
    "delete",
    "deploy",
    "destroy",
    "disable",
    "enable",
    "execute",
    "insert",
    "invite",
    "logout",
    "modify",
    "notify",
    "pay",
    "publish",
    "purchase",
    "purge",
    "reboot",
    "refund",
    "reject",
    "remove",
    "reset",
    "restart",
    "revoke",
    "sell",
    "send",
    "set",
    "shutdown",
    "submit",
    "subscribe",
    "terminate",
    "toggle",
    "transfer",
    "trigger",
    "unsubscribe",
    "update",
    "webhook",
    "withdraw",
];
/// These name a thing when they stand alone, and an action in `postMessage` or `place_order`.
const VERBS_BEFORE_A_NOUN: [&str; 8] =
    ["book", "edit", "forward", "place", "post", "put", "start", "stop"];
/// After a verb these make the name of a lookup, as in `refund_status`.
const LOOKUPS: [&str; 11] = [
    "count", "details", "estimate", "history", "info", "list", "log", "policy", "preview", "quote",
    "status",
];
/// Below these lie pages about an action.
const READING: [&str; 8] = ["blob", "blog", "doc", "docs", "help", "reference", "tree", "wiki"];
const SCRIPT_ENDINGS: [&str; 7] = [".ashx", ".aspx", ".cgi", ".do", ".json", ".php", ".xml"];
const ACTION_PARAMETERS: [&str; 7] =
    ["action", "cmd", "command", "do", "method", "op", "operation"];

fn is_action(name: &str) -> bool {
    // In `chat.postMessage` the last part names the method.
    let name = name.rsplit('.').next().unwrap_or_default().to_snake_case();
    let words: Vec<_> = name.split('_').collect();
    match words[..] {
        [verb] => VERBS.contains(&verb),
        [verb, last] | [verb, _, last] => {
            (VERBS.contains(&verb) || VERBS_BEFORE_A_NOUN.contains(&verb))
                && !LOOKUPS.contains(&last)
        }
        _ => false,
    }
}

fn is_id(segment: &str) -> bool {
    let is_version = segment.strip_prefix('v').is_some_and(|it| it.parse::<f32>().is_ok());
    segment.contains(|c: char| c.is_ascii_digit()) && !is_version
}

/// `path` includes the query.
pub fn asks_for_a_change(path: &str) -> bool {
    let mut has_query = false;
    for (name, value) in urls::query_pairs(path) {
        has_query = true;
        let name = name.to_snake_case();
        let overrides_method = name == "method" && ["POST", "PUT", "PATCH"].contains(&&*value);
        if overrides_method || (ACTION_PARAMETERS.contains(&&*name) && is_action(&value)) {
            return true;
        }
    }
    let segments: Vec<_> = urls::endpoint(path).split('/').filter(|it| !it.is_empty()).collect();
    let has_arguments = has_query || segments.iter().any(|segment| is_id(segment));
    for (index, segment) in segments.iter().enumerate() {
        if READING.contains(segment) {
            return false;
        }
        let name =
            SCRIPT_ENDINGS.iter().find_map(|end| segment.strip_suffix(end)).unwrap_or(segment);
        let is_last = index + 1 == segments.len();
        // Hyphens also join the words of a title or of a package's name.
        let is_a_call =
            if name.contains('-') { is_last && has_query } else { is_last || has_arguments };
        if is_a_call && is_action(name) {
            return true;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_action_is_told_from_a_lookup() {
        for path in [
            "/bot12:AB/sendMessage?chat_id=7&text=hi",
            "/api/chat.postMessage?channel=C1",
            "/?Action=TerminateInstances&InstanceId.1=i-1",
            "/items/7?_method=DELETE",
            "/items/7?_method=PUT",
            "/orders/42/cancel",
            "/delete/42",
            "/refund?order=A1",
            "/place_order?symbol=AAPL",
            "/add-to-cart?item=3",
            "/sms/send.php?to=555",
            "/trigger/door/with/key/k3y",
            "/device/reboot",
        ] {
            assert!(asks_for_a_change(path), "{path}");
        }
        for path in [
            "/",
            "/v1/refunds?order=A1",
            "/refund_status?order=A1",
            "/bot12:AB/getUpdates",
            "/post/42",
            "/order?id=42",
            "/search?q=delete",
            "/w/api.php?action=query&titles=Send",
            "/wiki/Reset",
            "/docs/api/refunds/create",
            "/package/create-react-app",
            "/repos/acme/create-app/issues/12",
            "/v1/transfer/fees",
            "/manual/delete.html",
        ] {
            assert!(!asks_for_a_change(path), "{path}");
        }
    }
}
