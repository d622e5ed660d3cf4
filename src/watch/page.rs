//! The status page.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use askama::Template;
use axum::Router;
use axum::extract::{Path, Query, Request, State as With};
use axum::http::header::{self, HeaderValue};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use base64::prelude::{BASE64_STANDARD, Engine};
use datafusion::common::{Result, config_err};
use serde::Deserialize;
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;

use super::Watch;
use super::results::{self, WatchResult};
use super::status::{COVERAGE, Coverage, State, Status};
use crate::error::{error_message, input_error};
use crate::lake::archive::Archive;
use crate::report::render;
use crate::tasks::spawn;

const RESULTS_SHOWN: usize = 50;
const MIN_TOKEN_BYTES: usize = 16;

pub(super) struct Page {
    listener: TcpListener,
    site: Arc<Site>,
}

struct Site {
    lake: String,
    archive: Archive,
    status: Arc<Status>,
    token: Option<String>,
}

#[derive(Template)]
#[template(path = "watch.html")]
struct Overview<'a> {
    lake: &'a str,
    state: State,
    coverage: Coverage,
    latest: Option<WatchResult>,
    /// The newest first.
    results: Vec<WatchResult>,
}

#[derive(Deserialize)]
struct Paging {
    before: Option<u64>,
}

impl Page {
    pub async fn bind(address: SocketAddr, watch: &Watch, archive: &Archive, status: Arc<Status>) -> Result<Self> {
        match &watch.page_token {
            None if !address.ip().is_loopback() => {
                return config_err!("a page on {} needs a token; set LAKEDIFF_WATCH_TOKEN", address.ip());
            }
            Some(token) if token.len() < MIN_TOKEN_BYTES => {
                return config_err!("the page's token must have at least {MIN_TOKEN_BYTES} characters");
            }
            _ => {}
        }
        let failure = |cause| input_error(&address.to_string(), format!("{cause}; choose another --port"));
        let listener = TcpListener::bind(address).await.map_err(failure)?;
        let site = Site { lake: watch.lake.clone(), archive: archive.clone(), status, token: watch.page_token.clone() };
        Ok(Self { listener, site: Arc::new(site) })
    }

    /// On a task of its own, so that it answers during a long look.
    pub async fn serve(self) -> Result<()> {
        log::info!(target: "lakediff::notice", "the status page is at http://{}/", self.listener.local_addr()?);
        let routes = Router::new().route("/", get(overview)).route("/reports/{sequence}", get(report));
        let routes = routes.layer(from_fn_with_state(Arc::clone(&self.site), guard)).with_state(self.site);
        spawn(async move { Ok(axum::serve(self.listener, routes).await?) }).await
    }
}

async fn guard(With(site): With<Arc<Site>>, request: Request, next: Next) -> Response {
    let mut response = match &site.token {
        Some(token)
            if !offered_token(request.headers()).is_some_and(|offered| offered.ct_eq(token.as_bytes()).into()) =>
        {
            let challenge = [(header::WWW_AUTHENTICATE, "Basic realm=\"lakediff\"")];
            (StatusCode::UNAUTHORIZED, challenge, "Give the token as the password.").into_response()
        }
        // Another site could point its own name at this address, and read the page through a visitor's browser.
        None if !is_for_loopback(request.headers()) => {
            (StatusCode::FORBIDDEN, "Without a token, this page answers only to localhost.").into_response()
        }
        _ => next.run(request).await,
    };
    let fixed = [
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::X_FRAME_OPTIONS, "DENY"),
    ];
    response.headers_mut().extend(fixed.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// As a bearer token, or as the password for which a browser asks.
fn offered_token(headers: &HeaderMap) -> Option<Vec<u8>> {
    let (scheme, value) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(value.into()),
        "basic" => Some(BASE64_STANDARD.decode(value).ok()?.splitn(2, |&byte| byte == b':').nth(1)?.into()),
        _ => None,
    }
}

fn is_for_loopback(headers: &HeaderMap) -> bool {
    let authority = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    authority.is_some_and(|authority| {
        let address = authority.host().trim_matches(['[', ']']).parse::<IpAddr>();
        authority.host().eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
    })
}

async fn overview(With(site): With<Arc<Site>>, Query(Paging { before }): Query<Paging>) -> Response {
    let page = async {
        let sequences = site.archive.numbers(results::FOLDER).await?;
        let shown = sequences.iter().rev().copied().filter(|&sequence| before.is_none_or(|before| sequence < before));
        let results = results::read_all(&site.archive, shown.take(RESULTS_SHOWN).collect()).await?;
        let latest = results::read_all(&site.archive, Vec::from_iter(sequences.last().copied())).await?.pop();
        let coverage = site.archive.read(COVERAGE).await?.unwrap_or_default();
        let state = site.status.state().clone();
        render(&Overview { lake: &site.lake, state, coverage, latest, results }).map(Some)
    };
    respond(page.await)
}

async fn report(With(site): With<Arc<Site>>, Path(sequence): Path<u64>) -> Response {
    respond(site.archive.get(&results::report_name(sequence)).await)
}

fn respond(page: Result<Option<impl IntoResponse>>) -> Response {
    match page {
        Ok(Some(page)) => Html(page).into_response(),
        Ok(None) => (StatusCode::NOT_FOUND, "There is no such report.").into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error_message(&error)).into_response(),
    }
}

impl Overview<'_> {
    fn failures(&self) -> &[results::Failure] {
        self.latest.as_ref().map_or(&[], |latest| &latest.failures)
    }

    fn is_held(&self, table: &str) -> bool {
        let names = [Some(table), table.split('/').next()];
        self.failures().iter().any(|failure| names.contains(&failure.table.as_deref()))
    }
}
