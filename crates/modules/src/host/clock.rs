//! Local time, by the zone that the host has at this moment.

use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

use crate::prelude::*;

impl Host<'_> {
    /// Not `TimeZone::system`, which would keep the old zone after a task changed it.
    pub fn time_zone(&self) -> TimeZone {
        let setting = self.variable("TZ").unwrap_or_else(|| "/etc/localtime".into());
        let name = setting.trim_start_matches(':');
        let data = fs::read(Path::new("/usr/share/zoneinfo").join(name)).ok();
        let zone = data.and_then(|data| TimeZone::tzif(name, &data).ok());
        zone.or_else(|| TimeZone::posix(name).ok()).unwrap_or(TimeZone::UTC)
    }

    pub fn now(&self) -> ZonedDateTime {
        Timestamp::now().to_zoned_datetime(self.time_zone())
    }
}
