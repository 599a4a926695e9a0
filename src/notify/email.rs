//! An alert as a plain-text mail. The server's own words may quote an address, so only its codes reach a failure.

use std::time::Duration;

use itertools::Itertools;
use lettre::address::Envelope;
use lettre::message::header::ContentType;
use lettre::message::{Mailbox, Mailboxes};
use lettre::transport::smtp::extension::ClientId;
use lettre::{Message, SmtpTransport, Transport};
use url::Url;

use super::Alert;
use super::transport::{Failure, variable};
use crate::job::Channel;

const SERVER: &str = "TIEOUT_SMTP_URL";
const SENDER: &str = "TIEOUT_MAIL_FROM";
const BODY_BYTES: usize = 100_000;
/// The time-out holds for each step of the dialogue, and so many of them for the whole.
const STEPS: u32 = 3;

pub struct Mailer {
    server: SmtpTransport,
    from: Mailbox,
    to: Mailboxes,
    timeout: Duration,
}

impl Mailer {
    pub fn of(channel: &Channel) -> Result<Self, Failure> {
        let wrong = |name: &str, wanted: &str| Failure::lasting(format!("{name} does not hold {wanted}"));
        let to = variable(&channel.address)?.parse();
        let from = variable(SENDER)?.parse().map_err(|_| wrong(SENDER, "a mail address"))?;
        let url = variable(SERVER)?;
        let invalid_url = || wrong(SERVER, "an smtp:// or smtps:// address");
        let mut server = SmtpTransport::from_url(&url).map_err(|_| invalid_url())?;
        let url = Url::parse(&url).map_err(|_| invalid_url())?;
        // A path states the client's name.
        if url.path().trim_matches('/').is_empty() {
            server = server.hello_name(choose_client_name(&from));
        }
        if shows_password(&url) {
            return Err(Failure::lasting(format!(
                "{SERVER} would send its password in the clear; use smtps://, or end it with ?tls=required"
            )));
        }
        Ok(Self {
            server: server.timeout(Some(channel.timeout)).build(),
            from,
            to: to.map_err(|_| wrong(&channel.address, "mail addresses, separated by commas"))?,
            timeout: channel.timeout,
        })
    }

    pub async fn send(self, alert: &Alert) -> Result<(), Failure> {
        let Self { server, from, to, timeout } = self;
        let id = format!("<{}@{}>", alert.id, from.email.domain());
        let mail = to.into_iter().fold(Message::builder(), |mail, recipient| mail.to(recipient));
        // A mail reader would decode a user's text that looks like an encoded word.
        let mail = mail.from(from).message_id(Some(id)).subject(alert.title().replace("=?", "= ?"));
        let mail = mail.header(ContentType::TEXT_PLAIN).body(alert.text(str::to_owned, BODY_BYTES));
        let mail = mail.map_err(|_| Failure::lasting("the mail has no recipient"))?;
        // One dialogue for all recipients, and at most one more for each.
        let dialogue_count = 1 + mail.envelope().to().len() as u32;
        let delivery = tokio::task::spawn_blocking(move || deliver(&server, &mail, timeout));
        let Ok(Ok(result)) = tokio::time::timeout(timeout * STEPS * dialogue_count, delivery).await else {
            return Err(Failure::unanswered(timeout));
        };
        result
    }
}

/// The client abandons a mail at the first rejected recipient, so after a rejection each gets a dialogue of its own.
fn deliver(server: &SmtpTransport, mail: &Message, timeout: Duration) -> Result<(), Failure> {
    let (recipients, text) = (mail.envelope().to(), mail.formatted());
    match server.send(mail) {
        Err(error) if error.status().is_some() && recipients.len() > 1 => {}
        result => return result.map(drop).map_err(|error| describe_failure(&error, timeout)),
    }
    let mut rejections = Vec::new();
    for (number, recipient) in (1..).zip(recipients) {
        let envelope = Envelope::new(mail.envelope().from().cloned(), vec![recipient.clone()]);
        if let Err(error) = server.send_raw(&envelope.map_err(Failure::lasting)?, &text) {
            rejections.push((number, describe_failure(&error, timeout)));
        }
    }
    if rejections.is_empty() {
        return Ok(());
    }
    let causes =
        rejections.iter().map(|(number, failure)| format!("recipient {number} was rejected: {}", failure.cause));
    let retry_after = rejections.iter().find_map(|(_, failure)| failure.retry_after);
    let is_partial = retry_after.is_none() && rejections.len() < recipients.len();
    Err(Failure { cause: causes.format("; ").to_string(), retry_after, is_partial })
}

fn describe_failure(error: &lettre::transport::smtp::Error, timeout: Duration) -> Failure {
    match error.status() {
        Some(code) if error.is_permanent() => Failure::lasting(format!("SMTP {code}")),
        Some(code) => Failure::passing(format!("SMTP {code}")),
        None if error.is_timeout() => Failure::unanswered(timeout),
        None if error.is_client() => Failure::lasting(format!("the server lacks the TLS or log-in of {SERVER}")),
        None => Failure::of_connection(error),
    }
}

/// Relays reject an `EHLO` name that is not fully qualified, and a container's host name rarely is.
fn choose_client_name(sender: &Mailbox) -> ClientId {
    let host_name =
        sysinfo::System::host_name().ok().filter(|name| name.contains('.') && !name.starts_with("localhost"));
    ClientId::Domain(host_name.unwrap_or_else(|| sender.email.domain().to_owned()))
}

fn shows_password(url: &Url) -> bool {
    let is_encrypted = url.scheme() == "smtps" || url.query() == Some("tls=required");
    url.password().is_some() && !is_encrypted && !matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_password_needs_tls_to_leave_the_machine() {
        let shows = |url: &str| super::shows_password(&url.parse().unwrap());
        assert!(shows("smtp://a:b@mail.example") && shows("smtp://a:b@mail.example?tls=opportunistic"));
        assert!(!shows("smtps://a:b@mail.example") && !shows("smtp://a:b@mail.example?tls=required"));
        assert!(!shows("smtp://mail.example") && !shows("smtp://a:b@127.0.0.1"));
    }
}
