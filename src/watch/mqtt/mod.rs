//! Subscribes to announcements of new data at an MQTT broker, and publishes results to it.

mod publish;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use datafusion::common::{Result, config_datafusion_err, config_err};
use percent_encoding::percent_decode_str;
use rumqttc::{AsyncClient, Event, MqttOptions, Packet, Publish, QoS, SubscribeReasonCode, Transport};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::Sender;
use tokio::sync::{Notify, OnceCell};
use url::Url;
use uuid::Uuid;

use super::Watch;
use super::status::Status;
use crate::error::error_message;
use crate::lake::archive::{Archive, Id, MISSING, Put};

const CLIENT_FILE: &str = "watch/client.json";
/// The protocol's own limit. With a lower one, a large message would block the session for good.
const MAX_PACKET_BYTES: usize = (1 << 28) - 1;
const KEEP_ALIVE_SECONDS: u16 = 30;
const RECONNECT: Duration = Duration::from_secs(1);
const PUBLISH_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_NAME_BYTES: usize = 1024;

#[derive(Clone)]
pub(super) struct Broker {
    /// Without the user and the password.
    pub shown: String,
    host: String,
    port: u16,
    uses_tls: bool,
    /// The user name and the password.
    credentials: Option<(String, Option<String>)>,
    /// For MQTT 3.1.1, without a client id.
    options: MqttOptions,
    store: Archive,
    client_id: Arc<OnceCell<String>>,
    /// Set once the broker has accepted an MQTT 5 connection. A later failure is then no reason to fall back.
    supports_v5: Arc<AtomicBool>,
}

/// The content of [`CLIENT_FILE`].
#[derive(Serialize, Deserialize)]
struct ClientSeed {
    seed: String,
}

impl Broker {
    pub fn new(url: &str, watch: &Watch, store: &Archive) -> Result<Self> {
        let wrong = || config_datafusion_err!("the broker must be like mqtt://HOST:PORT or mqtts://USER@HOST");
        let url = Url::parse(&if url.contains("://") { url.to_owned() } else { format!("mqtt://{url}") });
        let url = url.map_err(|_| wrong())?;
        let (transport, uses_tls, usual_port) = match url.scheme() {
            "mqtt" | "tcp" => (Transport::tcp(), false, 1883),
            "mqtts" | "ssl" => {
                let tls = Transport::try_tls_with_default_config();
                (tls.map_err(|error| config_datafusion_err!("cannot set up TLS: {error}"))?, true, 8883)
            }
            _ => return Err(wrong()),
        };
        if let Some(topic) = watch.publish.iter().find(|topic| topic.is_empty() || !rumqttc::valid_topic(topic)) {
            return config_err!("'{topic}' is no topic to publish to");
        } else if let Some(filter) = watch.subscribe.iter().find(|filter| !rumqttc::valid_filter(filter)) {
            return config_err!("'{filter}' is no topic filter");
        }
        let (host, port) = (url.host_str().ok_or_else(wrong)?, url.port().unwrap_or(usual_port));
        let (shown, host) = (format!("{}://{host}:{port}", url.scheme()), host.trim_matches(['[', ']']).to_owned());
        let mut options = MqttOptions::new("", (host.as_str(), port));
        options.set_transport(transport).set_keep_alive(KEEP_ALIVE_SECONDS);
        options.set_max_packet_size(MAX_PACKET_BYTES, MAX_PACKET_BYTES);
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let password = url.password().map(decode).or(watch.broker_password.clone());
        let credentials = (!url.username().is_empty()).then(|| (decode(url.username()), password));
        match credentials.clone() {
            Some((user, Some(password))) => options.set_credentials(user, password),
            Some((user, None)) => options.set_username(user),
            None => &mut options,
        };
        let (store, client_id, supports_v5) = (store.clone(), Arc::default(), Arc::default());
        Ok(Self { shown, host, port, uses_tls, credentials, options, store, client_id, supports_v5 })
    }

    /// Returns the name of the store's session at the broker. A random seed in the store distinguishes stores at the
    /// same path, as in two containers, and the path distinguishes copies of one store.
    async fn get_client_id(&self) -> Result<&String> {
        let load_client_id = async || {
            if self.store.get(CLIENT_FILE).await?.is_none() {
                self.store.write(CLIENT_FILE, &ClientSeed { seed: Uuid::new_v4().to_string() }, Put::Create).await?;
            }
            let ClientSeed { seed } =
                self.store.read(CLIENT_FILE).await?.ok_or_else(|| self.store.error(CLIENT_FILE, MISSING))?;
            // All brokers accept 23 letters and digits. The publisher's id adds one.
            Ok(format!("lakediff{:.14}", Id::of(format!("{seed} {}", self.store.identity())).to_string()))
        };
        self.client_id.get_or_try_init(load_client_id).await
    }

    /// Sends the table name in each message to `names`. Notifies `subscribed` whenever the subscription starts, since
    /// messages may have been lost before that.
    pub async fn listen(
        &self,
        filter: &str,
        own_topic: Option<&str>,
        names: &Sender<String>,
        subscribed: &Notify,
        status: &Status,
    ) -> Result<()> {
        let (name, mut options) = (format!("the subscription to {filter} at {}", self.shown), self.options.clone());
        options.set_client_id(self.get_client_id().await?.clone()).set_clean_session(false);
        let mut is_session_resumed = false;
        let (client, mut events) = AsyncClient::builder(options).capacity(16).build();
        loop {
            match events.poll().await {
                Ok(Event::Incoming(Packet::ConnAck(ack))) => {
                    is_session_resumed = ack.session_present;
                    client
                        .try_subscribe(filter, QoS::ExactlyOnce)
                        .map_err(|error| config_datafusion_err!("{name}: {error}"))?;
                }
                Ok(Event::Incoming(Packet::SubAck(answer))) => match answer.return_codes.as_slice() {
                    [SubscribeReasonCode::Success(_)] => {
                        status.connection(&name, Ok("listening".to_owned()));
                        subscribed.notify_one();
                    }
                    _ => status.connection(&name, Err("the broker refused it".to_owned())),
                },
                Ok(Event::Incoming(Packet::Publish(message))) => {
                    // Each subscription gets the retained messages. A session has had them already, unless at QoS 0.
                    let is_repeat = message.retain && is_session_resumed && message.qos != QoS::AtMostOnce;
                    if !is_repeat && own_topic.is_none_or(|topic| message.topic != topic.as_bytes()) {
                        // If so many are waiting, a look is due anyway.
                        names.try_send(named_table(&message)).ok();
                    }
                }
                Ok(_) => {}
                Err(error) => {
                    status.connection(&name, Err(error.to_string()));
                    tokio::time::sleep(RECONNECT).await;
                }
            }
        }
    }

    pub async fn publish(&self, topic: &str, result: String) -> Result<(), String> {
        let client_id = format!("{}p", self.get_client_id().await.map_err(|error| error_message(&error))?);
        let outcome =
            tokio::time::timeout(PUBLISH_TIMEOUT, self.publish_message(&client_id, topic, result.into())).await;
        outcome.map_err(|_| "the broker does not answer")?.map_err(|error| error.to_string())
    }
}

/// The field `table` of a JSON object, or the text, or the last level of the topic if there is no text.
fn named_table(message: &Publish) -> String {
    #[derive(Deserialize)]
    struct Named {
        table: String,
    }
    let name = match (serde_json::from_slice(&message.payload), message.payload.trim_ascii()) {
        (Ok(Named { table }), _) => table,
        (_, []) => String::from_utf8_lossy(&message.topic).rsplit('/').take(1).collect(),
        (_, text) => String::from_utf8_lossy(text).trim_matches('"').to_owned(),
    };
    name[..name.floor_char_boundary(MAX_NAME_BYTES)].to_owned()
}
