//! Delivers each result, in order and at least once.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use datafusion::common::{DataFusionError, Result};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::mqtt::Broker;
use super::results;
use super::status::Status;
use super::webhook::Webhook;
use crate::error::{error_message, input_error};
use crate::lake::archive::{Archive, Put};
use crate::tasks::blocking;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A longer `Retry-After` is shortened to this, so that one wrong header does not stop the deliveries for good.
const MAX_RETRY_AFTER: Duration = Duration::from_hours(1);
/// A single run, as for cron, retries a result this many times, each after at most [`MAX_ONCE_RETRY_AFTER`].
const MAX_ONCE_RETRIES: usize = 3;
const MAX_ONCE_RETRY_AFTER: Duration = Duration::from_mins(1);

/// Why a sink did not accept a result.
pub(super) struct DeliveryError {
    pub cause: String,
    /// The delay that the receiver asked for before the next attempt.
    pub retry_after: Option<Duration>,
}

impl From<String> for DeliveryError {
    fn from(cause: String) -> Self {
        Self { cause, retry_after: None }
    }
}

pub(super) enum Sink {
    Printer(fn(&str) -> io::Result<()>),
    Topic(Box<Broker>, String),
    Webhook(Webhook),
}

/// How far one sink has got. One that is down holds up no other.
pub(super) struct Outbox {
    sink: Sink,
    archive: Archive,
    status: Arc<Status>,
    sent: u64,
}

#[derive(Serialize, Deserialize)]
struct Cursor {
    sequence: u64,
}

impl Sink {
    /// By kind and not by address, so that mending a wrong address loses nothing.
    fn cursor(&self) -> &'static str {
        match self {
            Self::Printer(_) => "watch/sent/stdout.json",
            Self::Topic(..) => "watch/sent/mqtt.json",
            Self::Webhook(_) => "watch/sent/webhook.json",
        }
    }

    fn name(&self) -> String {
        match self {
            Self::Printer(_) => "standard output".to_owned(),
            Self::Topic(broker, topic) => format!("publishing to {topic} at {}", broker.shown),
            Self::Webhook(webhook) => format!("the webhook at {}", webhook.shown),
        }
    }
}

impl Outbox {
    /// A new sink starts after the `latest` result.
    pub async fn open(sink: Sink, archive: &Archive, latest: u64, status: &Arc<Status>) -> Result<Self> {
        let cursor = archive.read::<Cursor>(sink.cursor()).await?;
        let mut outbox = Self { sink, archive: archive.clone(), status: Arc::clone(status), sent: 0 };
        outbox.advance(cursor.map_or(latest, |cursor| cursor.sequence.min(latest))).await?;
        Ok(outbox)
    }

    async fn advance(&mut self, sequence: u64) -> Result<()> {
        self.archive.write(self.sink.cursor(), &Cursor { sequence }, Put::Replace).await?;
        self.sent = sequence;
        self.status.connection(&self.sink.name(), Ok(format!("nothing is due up to result {sequence}")));
        Ok(())
    }

    pub async fn run(&mut self, mut due: watch::Receiver<u64>) -> Result<()> {
        let mut pause = FIRST_PAUSE;
        while due.wait_for(|&latest| latest > self.sent).await.is_ok() {
            let DeliveryError { cause, retry_after } = match self.deliver_next_result().await {
                Ok(None) => {
                    pause = FIRST_PAUSE;
                    continue;
                }
                Ok(Some(error)) => error,
                // Nobody reads the lines any more.
                Err(error @ DataFusionError::IoError(_)) => return Err(error),
                Err(error) => error_message(&error).into(),
            };
            self.status.connection(&self.sink.name(), Err(format!("{cause}, at result {}", self.sent + 1)));
            tokio::time::sleep(retry_after.unwrap_or_default().clamp(pause, MAX_RETRY_AFTER)).await;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
        Ok(())
    }

    /// Fails at the first result that the sink does not accept, unless the sink asks for a short delay.
    pub async fn deliver_up_to(&mut self, latest: u64) -> Result<()> {
        let mut retry_count = 0;
        while self.sent < latest {
            match self.deliver_next_result().await? {
                None => retry_count = 0,
                Some(DeliveryError { retry_after: Some(delay), .. })
                    if delay <= MAX_ONCE_RETRY_AFTER && retry_count < MAX_ONCE_RETRIES =>
                {
                    retry_count += 1;
                    tokio::time::sleep(delay).await;
                }
                Some(error) => return Err(input_error(&self.sink.name(), error.cause)),
            }
        }
        Ok(())
    }

    /// Returns the sink's error if it did not accept the result. Errors of the store and of printing are `Err`.
    async fn deliver_next_result(&mut self) -> Result<Option<DeliveryError>> {
        let sequence = self.sent + 1;
        let result = results::read(&self.archive, sequence).await?;
        let line = serde_json::to_string(&result).map_err(io::Error::from)?;
        let outcome = match &self.sink {
            &Sink::Printer(print) => Ok(blocking(move || Ok(print(&line)?)).await?),
            Sink::Topic(broker, topic) => broker.publish(topic, line).await.map_err(DeliveryError::from),
            Sink::Webhook(webhook) => webhook.post(&result.id, line).await,
        };
        if outcome.is_ok() {
            self.advance(sequence).await?;
        }
        Ok(outcome.err())
    }
}
