//! Each service's payload, signature, size limit and error codes.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::json;
use sha2::Sha256;

use super::server::{Request, SECRET_PATH, status};
use super::{RUN, SIGNING_SECRET, Server, Site};

const MARKUP: &str = r#"owner: "<!channel> & <at user_id=\"all\">*all*</at> [x](http://x)\r\nBcc: x@example.com""#;

fn site(channel: &str, server: Server) -> Site {
    Site::new(&format!("{MARKUP}\nalerts: {{ P0: {{ when: failed, notify: {{ {channel} }} }} }}"), server)
}

fn only_request(site: &Site) -> Request {
    site.tieout(RUN, 1).says("sent the P0 alert of 2026-03-01 to");
    let [request] = site.server.requests().try_into().unwrap();
    request
}

fn mac(key: &str, message: &str) -> Vec<u8> {
    Hmac::<Sha256>::new_from_slice(key.as_bytes()).unwrap().chain_update(message).finalize().into_bytes().to_vec()
}

#[test]
fn a_plain_webhook_gets_the_figures_signed() {
    let site = site("webhook: HOOK, secret: KEY, token: $KEY", Server::working());
    let request = only_request(&site);
    let (alert, signed) = (request.json(), format!("{}.{}", request.headers["tieout-timestamp"], request.body));
    assert_eq!(request.headers["tieout-signature"], hex::encode(mac(SIGNING_SECRET, &signed)));
    assert_eq!(request.headers["authorization"], format!("Bearer {SIGNING_SECRET}"));
    assert_eq!(
        [&alert["id"], &alert["level"], &alert["about"], &alert["status"]],
        [&request.key(), "P0", "run", "fail"]
    );
    assert_eq!(alert["checks"]["paid"]["gross"], json!([{ "currency": "EUR", "amount": "12.50" }]));
    assert!(std::path::Path::new(alert["report"].as_str().unwrap()).is_file());
    assert!(alert["text"].as_str().unwrap().contains("FAIL paid: 2 breaks in 3 outcomes, gross difference EUR 12.50"));
}

#[test]
fn slack_gets_escaped_plain_text() {
    let request = only_request(&site("slack: HOOK", Server::working()));
    let (payload, text) = (request.json(), request.json()["blocks"][0]["text"].clone());
    assert_eq!([&payload["text"], &payload["mrkdwn"]], [&json!("[P0] tieout: shop, 2026-03-01"), &json!(false)]);
    assert_eq!([&text["type"], &text["emoji"]], [&json!("plain_text"), &json!(false)]);
    assert!(request.body.contains("&lt;!channel&gt; &amp; ") && !request.body.contains(['<', '>']));
}

#[test]
fn feishu_gets_its_signature_in_the_body_and_no_tags() {
    // The inputs of the sample code in Feishu's guide.
    assert_eq!(STANDARD.encode(mac("1599360473\ndemo", "")), "l1N0gAcBjdwBvGm1xMjOF0XSyaLRpR7tuO5dHfhAYc8=");
    let payload = only_request(&site("feishu: HOOK, secret: KEY", Server::working())).json();
    let (seconds, text) = (payload["timestamp"].as_str().unwrap(), payload["content"]["text"].as_str().unwrap());
    assert_eq!((seconds.len(), &payload["msg_type"]), (10, &json!("text")));
    assert_eq!(payload["sign"], STANDARD.encode(mac(&format!("{seconds}\n{SIGNING_SECRET}"), "")));
    assert!(text.contains("user_id") && !text.contains('<') && !text.contains("]("), "{text}");
}

#[test]
fn dingtalk_gets_its_signature_in_the_query_and_mentions_nobody() {
    let request = only_request(&site("dingtalk: HOOK, secret: KEY", Server::working()));
    let query = url::form_urlencoded::parse(request.target.split_once('?').unwrap().1.as_bytes());
    let [token, milliseconds, sign] = query.map(|(_, value)| value).collect::<Vec<_>>().try_into().unwrap();
    assert_eq!((&*token, milliseconds.len()), (SECRET_PATH, 13));
    assert_eq!(sign, STANDARD.encode(mac(SIGNING_SECRET, &format!("{milliseconds}\n{SIGNING_SECRET}"))));
    assert_eq!([&request.json()["msgtype"], &request.json()["at"]], [&json!("text"), &json!({ "isAtAll": false })]);
}

#[test]
fn dingtalk_gets_a_retry_under_the_same_id() {
    let replies = [r#"{"errcode":-1}"#, r#"{"errcode":"0","errmsg":"ok"}"#].map(|body| status(200, "", body));
    let site = site("dingtalk: HOOK", Server::replying(replies.into()));
    site.tieout(RUN, 1).says("sent the P0");
    let [first, second] = site.server.requests().try_into().unwrap();
    assert!(first.json()["msgUuid"].is_string() && first.json()["msgUuid"] == second.json()["msgUuid"]);
}

#[test]
fn a_long_alert_fits_each_service_and_keeps_the_report() {
    let check = |index| format!("  {}{index}: {{ unique: {{ source: orders, key: status }} }}\n", "对账".repeat(25));
    let channels = "[{ slack: HOOK }, { feishu: HOOK, secret: KEY }, { dingtalk: HOOK }]";
    let alerts = format!("alerts: {{ P0: {{ when: {{ count_over: 0 }}, notify: {channels} }} }}");
    let site = Site::new(&((0..60).map(check).collect::<String>() + &alerts), Server::working());
    site.tieout(RUN, 1);
    assert_eq!(site.server.count(), 3);
    for request in site.server.requests() {
        let slack_chars = request.json()["blocks"][0]["text"]["text"].as_str().map_or(0, |text| text.chars().count());
        let most_bytes = if request.json()["msgtype"].is_null() { 20_000 } else { 15_000 };
        assert!(request.body.len() <= most_bytes && slack_chars <= 3_000);
        assert!(request.body.contains("does not fit") && request.body.contains("report.html"), "{}", request.body);
    }
}

#[test]
fn an_error_in_the_body_is_a_failure() {
    for (service, code, body, requests, words) in [
        ("feishu", 200, r#"{"code":19021,"msg":"t0ps3cr3t"}"#, 1, "error 19021: the signature"),
        ("feishu", 200, r#"{"code":11232}"#, 2, "sent the P0"),
        ("feishu", 200, "<html>log in</html>", 2, "sent the P0"),
        ("dingtalk", 200, r#"{"errcode":310000}"#, 1, "error 310000"),
        ("dingtalk", 200, r#"{"errcode":"77"}"#, 1, "error 77"),
        ("dingtalk", 200, r#"{"errcode":410100}"#, 1, "too many messages; the next run tries again"),
        ("slack", 410, "channel_is_archived", 1, "HTTP 410 Gone: channel_is_archived"),
    ] {
        let site = site(&format!("{service}: HOOK"), Server::replying(vec![status(code, "", body)]));
        site.tieout(RUN, 1).says(words);
        assert_eq!(site.server.count(), requests, "{body}");
    }
}

fn mail_site(recipients: &str, codes: &'static [u16]) -> Site {
    let mut site = site("email: TO", Server::smtp(codes));
    site.variables.extend([
        ("TIEOUT_SMTP_URL", format!("smtp://me:{SECRET_PATH}@127.0.0.1:{}", site.server.port)),
        ("TIEOUT_MAIL_FROM", "tieout <tieout@example.com>".to_owned()),
        ("TO", recipients.to_owned()),
    ]);
    site
}

#[test]
fn a_mail_is_plain_text_and_a_users_text_makes_no_header() {
    let site = mail_site("a@example.com, Finance <b@example.com>", &[]);
    let mut command = site.command(RUN);
    command.args(["--var", "region=x\r\nBcc: x@example.com =?utf-8?q?y?="]);
    crate::commands::Done::of(command, 2).says("sent the P0");
    let [mail] = site.server.requests().try_into().unwrap();
    assert_eq!(mail.target, "<a@example.com><b@example.com>");
    let subject = r"[P0] tieout could not finish: shop, 2026-03-01, region=x\r\nBcc: x@example.com = ?utf-8?q?y?=";
    assert_eq!([&mail.headers["subject"], &mail.headers["content-type"]], [subject, "text/plain; charset=utf-8"]);
    assert!(!mail.headers.contains_key("bcc"));
}

#[test]
fn a_rejected_recipient_does_not_stop_the_mail_to_the_others() {
    let site = mail_site("a@example.com, former@example.com, b@example.com", &[]);
    site.tieout(RUN, 1).says("but recipient 2 was rejected: SMTP 550");
    site.tieout(RUN, 1).says("no new alert");
    let targets: Vec<String> = site.server.requests().into_iter().map(|mail| mail.target).collect();
    assert_eq!(targets, ["<a@example.com>", "<b@example.com>"]);
}

#[test]
fn an_error_alert_quotes_no_cell() {
    let site = site("webhook: HOOK", Server::working());
    site.shop.write("jobs/eu/orders-2026-03-01.csv", "DE00123456780000000000,8450.00,paid\n");
    site.tieout(RUN, 2).says("DE00123456780000000000");
    site.shop.remove_day(2);
    site.tieout("run jobs/job.yaml --period 2026-03-02 --alert", 3);
    let [unreadable, missing] = site.server.requests().try_into().unwrap();
    assert!(!unreadable.body.contains("DE001") && unreadable.body.contains("at line"), "{}", unreadable.body);
    assert!(missing.body.contains("has no files"), "{}", missing.body);
}

#[test]
fn a_mail_is_tried_again_under_one_id() {
    let site = mail_site("a@example.com", &[0, 451, 550]);
    site.tieout(RUN, 1).says("in 3 attempts: SMTP 550");
    site.tieout(RUN, 1).says("sent the P0");
    let mails = site.server.requests();
    assert!(mails.len() == 4 && mails.iter().all(|mail| mail.headers["message-id"] == mails[0].headers["message-id"]));
    assert!(mails[3].body.contains("2 breaks in 3 outcomes"));
}
