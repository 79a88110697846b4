//! Slows self-heal down when another controller undoes each repair.

use std::time::Duration;

use jiff::Timestamp;

/// The number of repairs before the first pause. A user may repeat a manual edit a few times before noticing self-heal.
const FREE_REPAIRS: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_secs(4);
const LONGEST_PAUSE: Duration = Duration::from_mins(5);
/// The back-off resets after this long without a repair, counted from the end of the pause.
const RESET_AFTER: Duration = Duration::from_mins(1);

/// One Application's recent repairs.
#[derive(Clone, Copy, Debug, Default)]
pub struct SelfHealBackoff {
    repairs: u32,
    last: Timestamp,
}

impl SelfHealBackoff {
    fn pause(self) -> Duration {
        let doublings = self.repairs.checked_sub(FREE_REPAIRS);
        doublings.map_or(Duration::ZERO, |it| FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(it)).min(LONGEST_PAUSE))
    }

    fn has_lasted(self, time: Duration, now: Timestamp) -> bool {
        self.last.checked_add(time).is_ok_and(|end| now >= end)
    }

    /// Whether the last repair was so long ago that the back-off resets.
    pub fn is_over(self, now: Timestamp) -> bool {
        self.has_lasted(self.pause() + RESET_AFTER, now)
    }

    /// Counts a repair if one may be made now. If not, returns the pause between repairs.
    pub fn repair(&mut self, now: Timestamp) -> Result<(), Duration> {
        if !self.pause().is_zero() && !self.has_lasted(self.pause(), now) {
            return Err(self.pause());
        }
        *self = Self { repairs: if self.is_over(now) { 1 } else { self.repairs.saturating_add(1) }, last: now };
        Ok(())
    }
}
