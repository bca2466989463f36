//! How long to wait before sending a request again.

use std::time::Duration;

const FIRST_DELAY: Duration = Duration::from_millis(400);
/// A server that asks for more is out of service, as far as a waiting user is concerned.
const LONGEST_RETRY_AFTER: Duration = Duration::from_mins(2);

#[derive(Clone, Copy, Debug)]
pub struct RetryPolicy {
    pub max_retries: u32,
    max_delay: Duration,
}

impl RetryPolicy {
    pub fn new(max_retries: Option<u32>, max_delay: Option<Duration>) -> Self {
        Self {
            max_retries: max_retries.unwrap_or(3),
            max_delay: max_delay.unwrap_or(Duration::from_secs(10)),
        }
    }

    /// The wait after so many `retries`, or `None` to give up.
    pub fn delay(&self, retries: u32, retry_after: Option<Duration>) -> Option<Duration> {
        // Jitter keeps parallel runs from coming back together.
        let backoff = FIRST_DELAY
            .saturating_mul(1 << retries.min(16))
            .min(self.max_delay)
            .mul_f64(1.0 - fastrand::f64() / 4.0);
        Some(retry_after.unwrap_or(backoff))
            .filter(|delay| retries < self.max_retries && *delay <= LONGEST_RETRY_AFTER.max(self.max_delay))
    }
}

/// Parses a `Retry-After` header: seconds, or a date.
pub fn parse_retry_after(value: &str) -> Option<Duration> {
    if let Ok(seconds) = value.trim().parse() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    let then = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?;
    Some(jiff::Timestamp::now().duration_until(then).try_into().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_grow_and_the_server_has_the_last_word() {
        let policy = RetryPolicy::new(None, None);
        assert!(policy.delay(0, None) < policy.delay(1, None));
        assert_eq!(policy.delay(3, None), None);
        assert_eq!(policy.delay(0, parse_retry_after("30")), Some(Duration::from_secs(30)));
        assert_eq!(policy.delay(0, parse_retry_after("Wed, 21 Oct 2015 07:28:00 GMT")), Some(Duration::ZERO));
        assert_eq!(policy.delay(0, parse_retry_after("86400")), None);
    }
}
