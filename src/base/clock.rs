//! Wall-clock time, in milliseconds since the Unix epoch.

use std::sync::LazyLock;
use std::time::{SystemTime, UNIX_EPOCH};

use jiff::Timestamp;
use jiff::tz::TimeZone;

/// Tests set `RETAKE_CLOCK_SHIFT` to a number of seconds, to replay a run as if a week had passed.
static SHIFT_MS: LazyLock<i64> = LazyLock::new(|| {
    let seconds = std::env::var("RETAKE_CLOCK_SHIFT").ok().and_then(|text| text.parse().ok());
    i64::from(seconds.unwrap_or(0_i32)) * 1000
});

pub fn now() -> i64 {
    of_system_time(SystemTime::now()) + *SHIFT_MS
}

pub fn of_system_time(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64
}

/// How many seconds east of UTC this machine's zone is at that time.
pub fn utc_offset(millis: i64) -> i64 {
    let moment = Timestamp::from_millisecond(millis).unwrap_or_default();
    TimeZone::system().to_offset(moment).seconds().into()
}

/// RFC 3339 in UTC, for machines.
pub fn rfc3339(millis: i64) -> String {
    Timestamp::from_millisecond(millis).unwrap_or_default().to_string()
}

/// Local time in a `strftime` format, for people.
pub fn local(millis: i64, format: &str) -> String {
    Timestamp::from_millisecond(millis)
        .unwrap_or_default()
        .to_zoned(TimeZone::system())
        .strftime(format)
        .to_string()
}
