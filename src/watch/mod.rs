//! Watches a lake, commits what changes, and tells people before their queries break.
//!
//! The store is the only state. Versions lead to results, and results to deliveries, and each step can be done again
//! from the one before. So the process may be killed at any time.

mod look;
mod mqtt;
mod outbox;
mod page;
mod results;
mod status;
mod webhook;

use std::fs::{File, TryLockError};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use datafusion::common::{Result, config_err};
use datafusion::prelude::SessionContext;
use futures::future::{join_all, try_join_all};
use tokio::sync::{Notify, mpsc, watch};

use self::look::Looker;
use self::mqtt::Broker;
use self::outbox::{Outbox, Sink};
use self::page::Page;
pub use self::results::{Failure, WatchResult, results};
use self::status::Status;
use self::webhook::Webhook;
use crate::error::input_error;
use crate::history::Commit;
use crate::lake::archive::{Archive, Home};

/// After a look that failed, the next comes this soon at the latest.
const RETRY: Duration = Duration::from_secs(20);
/// More messages than this wait at the broker.
const ANNOUNCEMENTS: usize = 4096;

/// What to watch, and whom to tell. It has no `Debug`, as it holds secrets.
#[derive(Clone, Default)]
pub struct Watch {
    /// A path or a URL.
    pub lake: String,
    /// The time between two looks. `None` looks only at the start and when a message comes.
    pub every: Option<Duration>,
    /// For how long the files must have stayed the same.
    pub settle: Duration,
    /// `mqtt://` or `mqtts://`, with a user name if there is one.
    pub broker: Option<String>,
    /// That user's password.
    pub broker_password: Option<String>,
    /// The topic filter of the messages that name a table with new data.
    pub subscribe: Option<String>,
    /// The topic to which each result goes.
    pub publish: Option<String>,
    /// The URL to which each result is posted.
    pub webhook: Option<String>,
    /// It is sent to the webhook as a bearer token.
    pub webhook_token: Option<String>,
    /// Where the status page listens.
    pub page: Option<SocketAddr>,
    /// What the page asks for. It must have one on any address but loopback.
    pub page_token: Option<String>,
    /// Look once, deliver all that is due, and end.
    pub once: bool,
}

impl Watch {
    /// Runs until it is dropped, and gives `print` each result as a line of JSON.
    ///
    /// With [`once`](Self::once), it returns the tables that are not covered.
    pub async fn run(&self, ctx: &SessionContext, print: fn(&str) -> io::Result<()>) -> Result<Vec<Failure>> {
        let home = Home::of(ctx, &self.lake).await?;
        let broker = self.broker.as_ref().map(|url| Broker::new(url, self, &home.archive)).transpose()?;
        if broker.is_some() != (self.subscribe.is_some() || self.publish.is_some()) {
            return config_err!("--mqtt goes with --subscribe or --publish, and they go with it");
        }
        let mut sinks = vec![Sink::Printer(print)];
        sinks.extend(broker.clone().zip(self.publish.clone()).map(|(broker, topic)| Sink::Topic(broker.into(), topic)));
        sinks.extend(self.webhook.as_ref().map(|url| Webhook::new(url, self).map(Sink::Webhook)).transpose()?);
        let status = Arc::new(Status::default());
        let page = match self.page.filter(|_| !self.once) {
            Some(address) => Some(Page::bind(address, self, &home.archive, Arc::clone(&status)).await?),
            None => None,
        };
        // A slip in the path should not make a store.
        let listing = crate::lake::Listing::of(ctx, &self.lake).await?;
        Commit::new(&self.lake, "").check(&home)?;
        home.prepare_write(ctx, &listing).await?;
        let _lock = lock(&home.archive)?;

        let mut looker = Looker::new(ctx, home.clone(), self.settle, Arc::clone(&status)).await?;
        let (finished, due) = watch::channel(looker.sequence());
        let outboxes = sinks.into_iter().map(|sink| Outbox::open(sink, &home.archive, looker.sequence(), &status));
        let mut outboxes = try_join_all(outboxes).await?;
        if self.once {
            let outcome = looker.look(&mut mpsc::channel(1).1, Vec::new()).await;
            let deliveries = join_all(outboxes.iter_mut().map(|outbox| outbox.deliver_up_to(looker.sequence()))).await;
            deliveries.into_iter().chain([outcome]).collect::<Result<()>>()?;
            return Ok(looker.get_failures().to_vec());
        }
        let (announcer, mut announcements) = mpsc::channel(ANNOUNCEMENTS);
        let subscribed = Notify::new();
        let listen = async {
            match broker.as_ref().zip(self.subscribe.as_ref()) {
                Some((broker, filter)) => {
                    broker.listen(filter, self.publish.as_deref(), &announcer, &subscribed, &status).await
                }
                None => Ok(()),
            }
        };
        let serve = async { if let Some(page) = page { page.serve().await } else { Ok(()) } };
        let deliver = try_join_all(outboxes.iter_mut().map(|outbox| outbox.run(due.clone())));
        tokio::try_join!(
            self.keep_looking(&mut looker, &mut announcements, &subscribed, finished),
            listen,
            serve,
            deliver
        )?;
        Ok(looker.get_failures().to_vec())
    }

    async fn keep_looking(
        &self,
        looker: &mut Looker,
        announcements: &mut mpsc::Receiver<String>,
        subscribed: &Notify,
        finished: watch::Sender<u64>,
    ) -> Result<()> {
        let mut announced = None;
        loop {
            let outcome = looker.look(announcements, Vec::from_iter(announced.take())).await;
            finished.send_replace(looker.sequence());
            let retry = (outcome.is_err() || looker.is_waiting()).then_some(RETRY);
            let pause = self.every.into_iter().chain(retry).min().unwrap_or(Duration::MAX);
            announced = tokio::select! {
                name = tokio::time::timeout(pause, announcements.recv()) => name.ok().flatten(),
                () = subscribed.notified() => None,
            };
        }
    }
}

/// Two watchers would tell everything twice, and take turns at the broker's session.
fn lock(archive: &Archive) -> Result<Option<File>> {
    let Some(file) = archive.open_lock_file("watch/.lock")? else {
        return Ok(None);
    };
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => Err(input_error(&archive.shown, "another process is watching this lake")),
        // Some network file systems have no locks.
        _ => Ok(Some(file)),
    }
}
