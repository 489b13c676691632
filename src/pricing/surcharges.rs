//! Account settings that raise prices without showing in a request.

use serde::{Deserialize, Serialize};

use crate::credits::Credits;

/// What an operator declares about an account, so that holds on it cover its real prices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Surcharges {
    /// Zero data retention is forced on every page.
    pub zero_data_retention: bool,
    /// The team's own price a page for zero data retention, where it is not the listed one.
    pub zero_data_retention_credits: Option<Credits>,
    /// Zero data retention is forced on searches.
    pub search_zero_data_retention: bool,
    /// An organisation policy scans every URL in `normal` mode.
    pub threat_protection: bool,
    /// Some blocklisted domains are unblocked for the team.
    pub unblocked_domains: bool,
    /// Safe mode forces lockdown.
    pub lockdown: bool,
    /// Anything else, in credits a page.
    pub per_page: Credits,
}
