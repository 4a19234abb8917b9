//! Times and ages as people write them.

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};

use crate::Finding;

/// Reads an RFC 3339 time, or a date as its first second in UTC. A fraction rounds up, because the
/// API server's clock has whole seconds.
pub fn parse_time(text: &str) -> Result<Timestamp, Finding> {
    let date = || format!("{text}T00:00:00Z").parse().ok();
    let time = text
        .parse::<Timestamp>()
        .ok()
        .or_else(date)
        .filter(|time| time.as_second() >= 0);
    time.and_then(|time| {
        Timestamp::from_second(time.as_second() + i64::from(time.subsec_nanosecond() > 0)).ok()
    })
    .ok_or_else(|| {
        Finding::invalid(format!("{text:?} is not a time"))
            .help("write a date, or a time with its zone, such as 2027-03-01T00:00:00Z, in the years 1970 to 9998")
    })
}

/// Reads a positive length of time such as `30d` or `1h30m`. A day is 24 hours.
pub fn parse_age(text: &str) -> Result<SignedDuration, Finding> {
    let span = text.parse::<Span>().ok();
    span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
        .filter(|age| age.as_secs() > 0)
        .ok_or_else(|| {
            Finding::invalid(format!("{text:?} is not a length of time"))
                .help("write a number and a unit (w, d, h, m or s), such as 30d")
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_become_whole_seconds_in_utc() {
        for (text, utc) in [
            ("2027-03-01", "2027-03-01T00:00:00Z"),
            ("2027-03-01T02:00:00+02:00", "2027-03-01T00:00:00Z"),
            ("9998-12-31", "9998-12-31T00:00:00Z"),
            ("2027-03-01T00:00:00.5Z", "2027-03-01T00:00:01Z"),
        ] {
            assert_eq!(parse_time(text).unwrap().to_string(), utc);
        }
        for text in [
            "2027-03-01T10:00:00",
            "01/03/2027",
            "tomorrow",
            "",
            "1969-12-31",
            "9999-12-31",
        ] {
            assert!(parse_time(text).is_err(), "{text}");
        }
    }

    #[test]
    fn an_age_needs_a_unit_of_fixed_length() {
        assert_eq!(parse_age("30d").unwrap(), SignedDuration::from_hours(720));
        assert_eq!(parse_age("1h30m").unwrap(), SignedDuration::from_mins(90));
        for text in ["30", "0d", "-1d", "1mo", "1y"] {
            assert!(parse_age(text).is_err(), "{text}");
        }
    }
}
