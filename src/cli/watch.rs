//! `lakediff watch`

use std::env;
use std::io::{self, Write};
use std::net::IpAddr;
use std::time::Duration;

use clap::Args;
use datafusion::common::Result;
use datafusion::prelude::SessionContext;
use itertools::Itertools;

use super::arguments::EngineArguments;
use super::gate;
use crate::watch::Watch;

const USUAL_PAUSE: Duration = Duration::from_mins(1);

#[derive(Args)]
#[command(after_help = "Secrets come from the environment: LAKEDIFF_MQTT_PASSWORD, LAKEDIFF_WEBHOOK (the URL), \
                        LAKEDIFF_WEBHOOK_TOKEN and LAKEDIFF_WATCH_TOKEN (for the page).")]
pub struct WatchArguments {
    /// A folder of tables
    lake: String,
    /// The time between two looks, such as 30s or 1h [default: 1m, or never with --subscribe]
    #[arg(long, value_name = "TIME", value_parser = parse_pause)]
    every: Option<Duration>,
    /// For how long the files must have stayed the same
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = parse_time)]
    settle: Duration,
    /// The MQTT broker, such as mqtt://localhost or mqtts://user@host:8883
    #[arg(long, value_name = "URL")]
    mqtt: Option<String>,
    /// Look when a message on these topics names a table
    #[arg(long, value_name = "FILTER")]
    subscribe: Option<String>,
    /// Publish each result to this topic
    #[arg(long, value_name = "TOPIC")]
    publish: Option<String>,
    /// Post each result to this URL
    #[arg(long, value_name = "URL")]
    webhook: Option<String>,
    /// The port of the status page; 0 takes a free one
    #[arg(long, default_value_t = 8470)]
    port: u16,
    /// The address of the status page. Any but loopback needs a token
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    bind: IpAddr,
    /// Look once, deliver what is due, and end; the status is 1 if a table is not covered
    #[arg(long, conflicts_with_all = ["every", "subscribe"])]
    once: bool,
    #[command(flatten)]
    pub engine: EngineArguments,
}

fn parse_time(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.map_or_else(
        || humantime::parse_duration(text).map_err(|_| "expected a length of time such as 30s or 1h".to_owned()),
        Ok,
    )
}

fn parse_pause(text: &str) -> Result<Duration, String> {
    Some(parse_time(text)?).filter(|pause| !pause.is_zero()).ok_or_else(|| "it must be more than 0".to_owned())
}

pub async fn run(ctx: &SessionContext, arguments: &WatchArguments) -> Result<u8> {
    let secret = |name| env::var(name).ok().filter(|value| !value.is_empty());
    let watch = Watch {
        lake: arguments.lake.clone(),
        every: arguments.every.or(arguments.subscribe.is_none().then_some(USUAL_PAUSE)),
        settle: arguments.settle,
        broker: arguments.mqtt.clone(),
        broker_password: secret("LAKEDIFF_MQTT_PASSWORD"),
        subscribe: arguments.subscribe.clone(),
        publish: arguments.publish.clone(),
        webhook: arguments.webhook.clone().or(secret("LAKEDIFF_WEBHOOK")),
        webhook_token: secret("LAKEDIFF_WEBHOOK_TOKEN"),
        page: Some((arguments.bind, arguments.port).into()),
        page_token: secret("LAKEDIFF_WATCH_TOKEN"),
        once: arguments.once,
    };
    let failures = watch.run(ctx, |line| writeln!(io::stdout(), "{line}")).await?;
    if !failures.is_empty() {
        log::warn!("still not covered: {}", failures.iter().filter_map(|failure| failure.table.as_ref()).join(", "));
    }
    gate(Ok(()), !failures.is_empty())
}
