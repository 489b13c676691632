//! The dashboard's files, built into the binary. They hold no data, so they need no credentials.

use axum::response::Html;
use axum::routing::get;
use http::header;

use super::routes::Routes;

macro_rules! assets {
    ($($path:literal,)*) => { &[$(($path, include_str!(concat!("web/", $path)))),*] };
}

const ASSETS: &[(&str, &str)] = assets![
    "lib/api.js",
    "lib/chart.js",
    "lib/dialog.js",
    "lib/dom.js",
    "lib/form.js",
    "lib/format.js",
    "lib/icons.js",
    "lib/live.js",
    "lib/route.js",
    "lib/table.js",
    "lib/theme.js",
    "lib/widgets.js",
    "logo.svg",
    "main.js",
    "pages/accounts.js",
    "pages/alerts.js",
    "pages/chargeback.js",
    "pages/groups.js",
    "pages/jobs.js",
    "pages/key.js",
    "pages/keys.js",
    "pages/overview.js",
    "pages/requests.js",
    "pages/settings.js",
    "parts/account-form.js",
    "parts/budgets.js",
    "parts/entries.js",
    "parts/first-steps.js",
    "parts/key-actions.js",
    "parts/key-form.js",
    "parts/security.js",
    "parts/sidebar.js",
    "parts/sign-in.js",
    "parts/snippets.js",
    "parts/spending.js",
    "styles/base.css",
    "styles/chart.css",
    "styles/controls.css",
    "styles/data.css",
    "styles/dialogs.css",
    "styles/layout.css",
    "styles/table.css",
];

pub fn routes() -> Routes {
    let page = Routes::new().route("/", get(Html(include_str!("web/index.html"))));
    ASSETS.iter().fold(page, |routes, &(path, text)| {
        let kind = match path.rsplit_once('.') {
            Some((_, "js")) => "text/javascript; charset=utf-8",
            Some((_, "css")) => "text/css; charset=utf-8",
            Some((_, "svg")) => "image/svg+xml",
            _ => unreachable!("{path} has no known type"),
        };
        routes.route(&format!("/assets/{path}"), get(([(header::CONTENT_TYPE, kind)], text)))
    })
}
