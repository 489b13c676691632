//! Budget windows, and the totals kept for each. A window is a function of the time, so nothing has to reset it.

use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::clock::{self, Millis};
use crate::credits::Credits;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Window {
    Daily,
    Monthly,
    Lifetime,
}

impl Window {
    pub const ALL: [Self; 3] = [Self::Daily, Self::Monthly, Self::Lifetime];

    pub fn name(self) -> &'static str {
        match self {
            Self::Daily => "daily",
            Self::Monthly => "monthly",
            Self::Lifetime => "lifetime",
        }
    }

    /// Equal for two days in the same window.
    pub fn period(self, day: Day) -> i64 {
        match self {
            Self::Daily => day.0,
            Self::Monthly => day.0 / 100,
            Self::Lifetime => 0,
        }
    }
}

/// A date in the configured zone, as the number `yyyymmdd`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Day(pub i64);

impl Day {
    pub fn date(self) -> Option<Date> {
        Date::new((self.0 / 10_000) as i16, (self.0 / 100 % 100) as i8, (self.0 % 100) as i8).ok()
    }
}

impl From<Date> for Day {
    fn from(date: Date) -> Self {
        Self(i64::from(date.year()) * 10_000 + i64::from(date.month()) * 100 + i64::from(date.day()))
    }
}

#[derive(Clone, Debug)]
pub struct Calendar(pub TimeZone);

impl Calendar {
    pub fn day(&self, at: Millis) -> Day {
        self.0.to_datetime(clock::timestamp(at)).date().into()
    }

    /// When the window that holds `day` began.
    pub fn starts_at(&self, window: Window, day: Day) -> Option<Millis> {
        match window {
            Window::Daily => self.midnight(day.date()?),
            Window::Monthly => self.midnight(day.date()?.first_of_month()),
            Window::Lifetime => None,
        }
    }

    /// When the window that holds `day` ends.
    pub fn resets_at(&self, window: Window, day: Day) -> Option<Millis> {
        match window {
            Window::Daily => self.midnight(day.date()?.tomorrow().ok()?),
            Window::Monthly => self.midnight(day.date()?.last_of_month().tomorrow().ok()?),
            Window::Lifetime => None,
        }
    }

    fn midnight(&self, date: Date) -> Option<Millis> {
        Some(self.0.to_timestamp(date.into()).ok()?.as_millisecond())
    }
}

/// One window's totals. Stored as a triple, since every call rewrites its scopes' rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "[Credits; 3]", into = "[Credits; 3]")]
pub struct Tally {
    pub spent: Credits,
    pub held: Credits,
    /// The part of `held` that belongs to jobs.
    pub held_by_jobs: Credits,
}

impl From<[Credits; 3]> for Tally {
    fn from([spent, held, held_by_jobs]: [Credits; 3]) -> Self {
        Self { spent, held, held_by_jobs }
    }
}

impl From<Tally> for [Credits; 3] {
    fn from(tally: Tally) -> Self {
        [tally.spent, tally.held, tally.held_by_jobs]
    }
}

/// A scope's totals for the windows around its latest day. Earlier windows live on in the entries alone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Balances {
    /// Never moves back, so a clock that does can't reopen a spent window.
    pub day: Day,
    tallies: [Tally; 3],
}

impl Balances {
    pub fn tally(&self, window: Window, today: Day) -> Tally {
        let over = window.period(today) > window.period(self.day);
        if over { Tally::default() } else { self.tallies[window as usize] }
    }

    /// Adds to the windows that hold `day`, the day on which the hold was admitted.
    pub fn post(&mut self, day: Day, spent: i64, held: i64, job: bool) {
        if day > self.day {
            *self = Self { day, tallies: Window::ALL.map(|window| self.tally(window, day)) };
        }
        for window in Window::ALL.into_iter().filter(|window| window.period(day) == window.period(self.day)) {
            let tally = &mut self.tallies[window as usize];
            tally.spent = tally.spent.saturating_add_signed(spent);
            tally.held = tally.held.saturating_add_signed(held);
            if job {
                tally.held_by_jobs = tally.held_by_jobs.saturating_add_signed(held);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(text: &str) -> Millis {
        text.parse::<jiff::Timestamp>().unwrap().as_millisecond()
    }

    #[test]
    fn the_day_changes_at_the_advertised_instant_in_any_zone() {
        for (zone, now, reset) in [
            ("UTC", "2027-01-31T12:00:00Z", "2027-02-01T00:00:00Z"),
            ("Asia/Tokyo", "2027-01-31T12:00:00Z", "2027-01-31T15:00:00Z"),
            ("America/New_York", "2027-03-14T06:00:00Z", "2027-03-15T04:00:00Z"),
            // The next day has no midnight there.
            ("America/Santiago", "2027-09-04T12:00:00Z", "2027-09-05T04:00:00Z"),
        ] {
            let calendar = Calendar(TimeZone::get(zone).unwrap());
            let today = calendar.day(at(now));
            assert_eq!(calendar.resets_at(Window::Daily, today), Some(at(reset)), "{zone}");
            assert_eq!(calendar.day(at(reset) - 1), today);
            assert!(calendar.day(at(reset)) > today);
        }
    }

    #[test]
    fn a_hold_is_charged_to_the_windows_in_which_it_was_admitted() {
        let (yesterday, today) = (Day(20270114), Day(20270115));
        let mut balances = Balances::default();
        balances.post(yesterday, 0, 30, true);
        balances.post(today, 2, 0, false);
        balances.post(yesterday, 12, -30, true);
        assert_eq!(balances.tally(Window::Daily, today), [2, 0, 0].into());
        assert_eq!(balances.tally(Window::Monthly, today), [14, 0, 0].into());
        assert_eq!(balances.tally(Window::Monthly, Day(20270201)), Tally::default());
        assert_eq!(balances.tally(Window::Lifetime, Day(20270201)).spent, 14);
    }

    #[test]
    fn a_clock_that_goes_back_reopens_nothing() {
        let mut balances = Balances::default();
        balances.post(Day(20270115), 9, 0, false);
        assert_eq!(balances.tally(Window::Daily, Day(20270114)).spent, 9);
    }
}
