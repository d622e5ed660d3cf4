//! Publishes one message in a clean session, and waits until the broker has accepted it.
//!
//! In a session that outlived a crash, the broker could take a new message for the repeat of an old one with the same
//! packet identifier, and drop it.

use std::error::Error;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use rumqttc_v5::{self as v5, ConnectReturnCode, ConnectionError, PubAckReason, PubRecReason};

use super::{Broker, KEEP_ALIVE_SECONDS};

type PublishResult = Result<(), Box<dyn Error + Send + Sync>>;

impl Broker {
    /// Prefers MQTT 5, because with 3.1.1 a broker acknowledges even a message that its access rules deny.
    pub(super) async fn publish_message(&self, client_id: &str, topic: &str, payload: Bytes) -> PublishResult {
        let (client, mut events) =
            v5::AsyncClient::builder(self.create_v5_options(client_id)?).capacity(2).try_build()?;
        let max_qos = match events.poll().await {
            Ok(v5::Event::Incoming(v5::Packet::ConnAck(ack))) => ack.properties.and_then(|limits| limits.max_qos),
            Ok(_) => return Err("the broker did not acknowledge the connection".into()),
            Err(error) if self.supports_v5.load(Ordering::Relaxed) || is_v5_refusal(&error) => return Err(error.into()),
            Err(_) => return self.publish_with_v3(client_id, topic, payload).await,
        };
        self.supports_v5.store(true, Ordering::Relaxed);
        let qos = match max_qos {
            Some(0) => return Err("the broker allows only QoS 0, which does not confirm a delivery".into()),
            Some(1) => v5::QoS::AtLeastOnce,
            _ => v5::QoS::ExactlyOnce,
        };
        client.publish(topic, payload, v5::PublishOptions::new(qos)).await?;
        let refusal = loop {
            let v5::Event::Incoming(packet) = events.poll().await? else { continue };
            match packet {
                v5::Packet::PubAck(ack) => match ack.reason {
                    PubAckReason::Success | PubAckReason::NoMatchingSubscribers => break None,
                    reason => break Some(format!("{reason:?}")),
                },
                v5::Packet::PubRec(ack) => match ack.reason {
                    PubRecReason::Success | PubRecReason::NoMatchingSubscribers => {}
                    reason => break Some(format!("{reason:?}")),
                },
                v5::Packet::PubComp(_) => break None,
                _ => {}
            }
        };
        if client.disconnect().await.is_ok() {
            events.poll().await.ok();
        }
        refusal.map_or(Ok(()), |reason| Err(format!("the broker refused the message: {reason}").into()))
    }

    async fn publish_with_v3(&self, client_id: &str, topic: &str, payload: Bytes) -> PublishResult {
        use rumqttc::{AsyncClient, Event, Packet, PublishOptions, QoS};

        let mut options = self.options.clone();
        options.set_client_id(client_id.to_owned()).set_clean_session(true);
        let (client, mut events) = AsyncClient::builder(options).capacity(2).build();
        client.publish(topic, payload, PublishOptions::new(QoS::ExactlyOnce)).await?;
        // A broker without QoS 2, such as RabbitMQ, takes the message at QoS 1 and answers PUBACK.
        while !matches!(events.poll().await?, Event::Incoming(Packet::PubComp(_) | Packet::PubAck(_))) {}
        if client.disconnect().await.is_ok() {
            events.poll().await.ok();
        }
        Ok(())
    }

    fn create_v5_options(&self, client_id: &str) -> Result<v5::MqttOptions, v5::TlsError> {
        let mut options = v5::MqttOptions::new(client_id, (self.host.as_str(), self.port));
        options.set_keep_alive(KEEP_ALIVE_SECONDS).set_clean_start(true);
        if self.uses_tls {
            options.set_transport(v5::Transport::try_tls_with_default_config()?);
        }
        match self.credentials.clone() {
            Some((user, Some(password))) => options.set_credentials(user, password),
            Some((user, None)) => options.set_username(user),
            None => &mut options,
        };
        Ok(options)
    }
}

/// Whether an MQTT 5 broker refused the client. An older broker closes the connection, or sends a CONNACK that is
/// invalid in MQTT 5.
fn is_v5_refusal(error: &ConnectionError) -> bool {
    matches!(error, ConnectionError::ConnectionRefused(code) if *code != ConnectReturnCode::UnsupportedProtocolVersion)
}
