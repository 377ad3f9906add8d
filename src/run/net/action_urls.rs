//! Knows an address that asks for a change, though it is fetched with a GET.
//!
//! HTTP says that a GET changes nothing. Some servers, such as Telegram's, take one all the same.

use heck::ToSnakeCase;

use super::urls;

const VERBS: &str = "activate add approve assign ban cancel clear confirm create deactivate decr del \
    delete destroy disable enable execute flush incr insert invite kick logout modify notify publish \
    purge reboot reject remove rename reset restart revoke send sendmail sendsms shutdown submit \
    subscribe terminate toggle trigger unban unlock unsubscribe update";
/// These name things too, so they count only with arguments and at the end of a path.
const VERBS_OR_NOUNS: &str =
    "archive buy charge close deploy lock pay refund sell transfer withdraw";
/// These name a thing when they stand alone, and an action in `postMessage` or `place_order`.
const VERBS_BEFORE_A_NOUN: &str =
    "book build copy edit forward move place post put run set start stop";
/// After a word that may be a noun, these make the name of a lookup, as in `refund_status`.
const LOOKUPS: &str =
    "count details estimate history info list log policy preview quote search status";
/// A query with both of these is a message to send, whatever its path.
const RECIPIENTS: &str = "to recipient chat_id";
const MESSAGES: &str = "text message msg body";
/// Below these lie pages about an action.
const READING: &str = "blob blog doc docs help page reference tree wiki";
/// The actions that only read in the query APIs of AWS, which name one in each request.
const AWS_READS: &str = "describe get list lookup query search select";
const ACTION_PARAMETERS: &str = "action cmd command do method op operation";
const SCRIPT_ENDINGS: [&str; 7] = [".ashx", ".aspx", ".cgi", ".do", ".json", ".php", ".xml"];

fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// `is_call` says that the name ends a path that has arguments, or is a parameter's value.
fn is_action(name: &str, is_call: bool) -> bool {
    // In `chat.postMessage` the last part names the method.
    let name = name.rsplit('.').next().unwrap_or_default().to_snake_case();
    let (verb, rest) = name.split_once('_').unwrap_or((&name, ""));
    let may_be_verb =
        is_in(VERBS_OR_NOUNS, verb) || (is_in(VERBS_BEFORE_A_NOUN, verb) && !rest.is_empty());
    let is_lookup = is_in(LOOKUPS, rest.rsplit('_').next().unwrap_or_default());
    is_in(VERBS, verb) || (is_call && may_be_verb && !is_lookup)
}

fn is_id(segment: &str) -> bool {
    let is_version = segment.strip_prefix('v').is_some_and(|it| it.parse::<f32>().is_ok());
    segment.contains(|c: char| c.is_ascii_digit()) && !is_version
}

fn query_asks(query: &[(String, String)]) -> bool {
    let asks = |(name, value): &(String, String)| {
        let first_word = value.to_snake_case();
        let first_word = first_word.split('_').next().unwrap_or_default();
        match name.as_str() {
            "Action" if value.starts_with(char::is_uppercase) => !is_in(AWS_READS, first_word),
            "_method" => !is_in("get head", first_word),
            name => is_in(ACTION_PARAMETERS, &name.to_lowercase()) && is_action(value, true),
        }
    };
    // The `to` of a translation is a language, and not a number or an address.
    let is_recipient = |(name, value): &(String, String)| {
        is_in(RECIPIENTS, name) && value.contains(|c: char| c.is_ascii_digit() || c == '@')
    };
    let has_message = query.iter().any(|(name, _)| is_in(MESSAGES, name));
    query.iter().any(asks) || (has_message && query.iter().any(is_recipient))
}

/// `path` includes the query.
pub fn asks_for_a_change(path: &str) -> bool {
    let query: Vec<_> = urls::query_pairs(path).collect();
    if query_asks(&query) {
        return true;
    }
    let segments: Vec<_> = urls::endpoint(path).split('/').filter(|it| !it.is_empty()).collect();
    let has_arguments = !query.is_empty() || segments.iter().any(|segment| is_id(segment));
    for (index, segment) in segments.iter().enumerate() {
        let later = &segments[index + 1..];
        if is_in(READING, segment) && !later.first().is_some_and(|next| is_id(next)) {
            return false;
        }
        let name =
            SCRIPT_ENDINGS.iter().find_map(|end| segment.strip_suffix(end)).unwrap_or(segment);
        // Hyphens also join the words of a title or of a package's name.
        let is_title = name.matches('-').count() > if has_arguments { 2 } else { 0 };
        let ends_path = later.iter().all(|it| is_id(it)) && !is_title;
        // These take their arguments as further parts of the path.
        let opens_path = index == 0 && !later.is_empty() && (name == "set" || is_in(VERBS, name));
        if opens_path || (ends_path && is_action(name, has_arguments && later.is_empty())) {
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
        let actions = "/bot12:AB/sendMessage?chat_id=7 /bot1:A/banChatMember?chat_id=1 \
            /api/chat.postMessage?channel=C1 /api/conversations.archive?channel=C1 \
            /?Action=RunInstances /?Action=DeleteAutoScalingGroup /items/7?_method=PUT \
            /w/api.php?action=delete /orders/42/cancel /orders/42/cancel-order /delete/42 \
            /api/send-email/42 /docs/42/delete /tickets/42/close /refund?order=A1 \
            /place_order?symbol=AAPL /add-to-cart?item=3 /api/updateStatus?id=1 \
            /api/delete_history?id=1 /job/site/buildWithParameters?token=a /sms/send.php?to=555 \
            /sms/json?to=555&text=hi /trigger/door/with/key/k3y /set/foo/bar /device/reboot";
        for path in actions.split(' ') {
            assert!(asks_for_a_change(path), "{path}");
        }
        let lookups = "/ /v1/refunds?order=A1 /refund_status?order=A1 /bot12:AB/getUpdates /post/42 \
            /order?id=42 /search?q=delete /?Action=DescribeInstances /w/api.php?action=query&titles=Send \
            /wiki/Reset /docs/api/refunds/create /package/create-react-app /manual/delete.html \
            /repos/acme/create-app/issues/12 /repos/acme/deploy/issues?state=open /v1/transfer/fees \
            /buy/browse/v1/item_summary/search?q=drone /v3/company/123/purchase/45 \
            /capital/withdraw/history?coin=BTC /api/book_search?q=dune /StopPoint/940GZZ/Arrivals \
            /api/rest_v1/page/summary/Transfer_learning /api/v2/entries/en/set /news/update-on-our-2024-plans \
            /translate?to=de&text=hello";
        for path in lookups.split(' ') {
            assert!(!asks_for_a_change(path), "{path}");
        }
    }
}
