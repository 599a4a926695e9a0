//! One suite for every store, and the ways to configure S3.

use std::fmt::Debug;
use std::path::Path;

use bytes::Bytes;
use tieout::error::{Fault, Result};
use tieout::store::{Listing, Location, RunFolder, Stores, find, folders, list, list_manifest};

use crate::servers::{Bucket, S3_KEY, S3_SECRET, Server, s3_environment, with_environment};

/// Spawned, as callers do, which needs every future of the store to be `Send`.
#[tokio::test]
async fn local_disk() {
    let folder = tempfile::tempdir().unwrap();
    tokio::spawn(async move { suite(&Bucket::local(folder.path())).await }).await.unwrap();
}

#[test]
#[ignore = "needs MinIO"]
fn s3() {
    with_environment(Server::S3.environment(), async { suite(&Server::S3.bucket().await).await });
}

#[test]
#[ignore = "needs MinIO"]
fn s3_through_a_named_profile() {
    let config = tempfile::NamedTempFile::new().unwrap();
    let keys = format!("aws_access_key_id = {S3_KEY}\naws_secret_access_key = {S3_SECRET}");
    let profile = format!("[profile lake]\nregion = us-east-1\nendpoint_url = {}\n{keys}\n", Server::S3.endpoint());
    std::fs::write(&config, profile).unwrap();
    let environment = vec![("AWS_CONFIG_FILE", config.path().display().to_string()), ("AWS_PROFILE", "lake".into())];
    with_environment(environment, async { suite(&Server::S3.bucket().await).await });
}

#[test]
#[ignore = "needs Azurite"]
fn azure() {
    with_environment(Server::Azure.environment(), async { suite(&Server::Azure.bucket().await).await });
}

#[test]
#[ignore = "needs MinIO"]
fn gcs() {
    with_environment(Server::Gcs.environment(), async { suite(&Server::Gcs.bucket().await).await });
}

#[test]
#[ignore = "needs MinIO"]
fn s3_without_signing() {
    let mut environment = s3_environment(&Server::S3.endpoint());
    environment.extend([("AWS_SECRET_ACCESS_KEY", "wrong".into()), ("AWS_SKIP_SIGNATURE", "true".into())]);
    with_environment(environment, async {
        let public = Server::Gcs.bucket().await;
        let public = Bucket { url: public.url.replace("gs:", "s3:"), ..public };
        public.put("a.csv", "x").await;
        assert_eq!(names(&public, "").await, ["a.csv"]);
    });
}

#[test]
#[ignore = "needs MinIO"]
fn access_to_one_folder_is_enough() {
    let mut environment = Server::S3.environment();
    environment.push(("AWS_SKIP_SIGNATURE", "true".into()));
    with_environment(environment, async {
        let bucket = Server::S3.bucket().await;
        put_all(&bucket, &["lake/orders/0", "lake/other"]).await;
        let name = &bucket.url["s3://".len()..];
        let policy = serde_json::json!({ "Version": "2012-10-17", "Statement": [
            { "Effect": "Allow", "Principal": "*", "Action": "s3:GetObject",
              "Resource": format!("arn:aws:s3:::{name}/lake/orders/*") },
            { "Effect": "Allow", "Principal": "*", "Action": "s3:ListBucket", "Resource": format!("arn:aws:s3:::{name}"),
              "Condition": { "StringLike": { "s3:prefix": "lake/orders/*" } } },
        ]});
        Server::S3.send_put(&format!("{name}?policy="), policy.to_string()).await;
        assert_eq!(names(&bucket, "lake/orders").await, ["lake/orders/0"]);
        refused(listing(&bucket, "lake/other").await, Fault::Input, "give access");
    });
}

#[test]
#[ignore = "needs MinIO"]
fn a_wrong_key_is_an_error_that_does_not_show_it() {
    let mut environment = s3_environment(&Server::S3.endpoint());
    environment.extend([("AWS_ACCESS_KEY_ID", "hunter1".into()), ("AWS_SECRET_ACCESS_KEY", "hunter2".into())]);
    with_environment(environment, async {
        let message = refused(listing(&Server::S3.bucket().await, "a/").await, Fault::Input, "credentials");
        assert!(!message.contains("hunter"), "{message}");
    });
}

#[test]
#[ignore = "needs MinIO"]
fn a_missing_bucket_is_an_error() {
    with_environment(Server::S3.environment(), async {
        refused(list(&Stores::new(), "s3://nowhere/a/", Path::new("/")).await, Fault::Input, "NoSuchBucket");
    });
}

#[test]
#[ignore = "needs MinIO"]
fn folder_markers_are_not_empty_files() {
    with_environment(Server::S3.environment(), async {
        let bucket = Server::S3.bucket().await;
        for marker in ["a/", "a/empty/", "a/full/"] {
            Server::S3.send_put(&format!("{}/{marker}", &bucket.url["s3://".len()..]), String::new()).await;
        }
        bucket.put("a/full/0", "x").await;
        bucket.put("a/zero", "").await;
        assert_eq!(names(&bucket, "a").await, ["a/full/0", "a/zero"]);
    });
}

#[test]
fn an_endpoint_that_hangs_up_is_an_input_error() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut environment = s3_environment(&format!("http://{}", listener.local_addr().unwrap()));
    std::thread::spawn(move || listener.incoming().for_each(drop));
    environment.iter_mut().filter(|(name, _)| *name == "AWS_ENDPOINT_URL").for_each(|(name, _)| *name = "AWS_ENDPOINT");
    with_environment(environment, async {
        let message = refused(list(&Stores::new(), "s3://lake/a", Path::new("/")).await, Fault::Input, "s3://lake/a");
        assert!(message.contains("http://127.0.0.1"), "{message}");
    });
}

async fn suite(bucket: &Bucket) {
    folders_are_read_or_ignored_by_rule(bucket).await;
    odd_names_stay_as_they_are(bucket).await;
    globs_and_prefixes(bucket).await;
    tables_are_never_plain_parquet(bucket).await;
    manifests_are_kept_to(bucket).await;
    reads_are_pinned(bucket).await;
    runs_are_committed_or_abandoned(bucket).await;
    crate::store_delta::versions_and_deletions(bucket).await;
}

pub fn location(bucket: &Bucket, path: &str) -> Location {
    Location::parse(&bucket.url, Path::new("/")).unwrap().join(path)
}

pub async fn listing(bucket: &Bucket, pattern: &str) -> Result<Listing> {
    list(&Stores::new(), &format!("{}/{pattern}", bucket.url), Path::new("/")).await
}

pub async fn names(bucket: &Bucket, pattern: &str) -> Vec<String> {
    let (files, top) = (listing(bucket, pattern).await.unwrap().files, location(bucket, ""));
    files.iter().map(|file| file.location.below(&top).unwrap().to_owned()).collect()
}

#[track_caller]
pub fn refused(result: Result<impl Debug>, fault: Fault, says: &str) -> String {
    let error = result.unwrap_err();
    assert!(error.fault() == fault && error.to_string().contains(says), "{:?}: {error}", error.fault());
    error.to_string()
}

/// Each file holds its own key.
async fn put_all(bucket: &Bucket, keys: &[&str]) {
    for key in keys {
        bucket.put(key, *key).await;
    }
}

async fn folders_are_read_or_ignored_by_rule(bucket: &Bucket) {
    let data = ["f/000000_0", "f/_k=a%2Fb+c/m=__HIVE_DEFAULT_PARTITION__/X.PARQUET", "f/cargo-manifest.csv", "f/empty"];
    let others = [
        "f/.0.crc",
        "f/0.md5",
        "f/01234567-89ab-cdef-0123-456789abcdef-manifest.csv",
        "f/0_manifest",
        "f/_SUCCESS",
        "f/_temporary/dt=1/0",
        "f/dt=1_$folder$",
        "f/q.csv.metadata",
        "f/~$book.xlsx",
    ];
    put_all(bucket, &[&data[..], &others, &["f2/0"]].concat()).await;
    bucket.put("f/empty", "").await;
    assert_eq!(names(bucket, "f").await, data);
    let found = listing(bucket, "f/").await.unwrap();
    let ignored: Vec<_> = found.ignored.into_iter().map(|ignored| ignored.location).collect();
    assert_eq!(ignored, others.map(|key| location(bucket, key)));
    assert_eq!(found.files[1].partitions, [("_k".into(), Some("a/b+c".into())), ("m".into(), None)]);

    assert_eq!(names(bucket, "f/_temporary").await, ["f/_temporary/dt=1/0"]);
    assert_eq!(names(bucket, "f/_SUCCESS").await, ["f/_SUCCESS"]);
    assert_eq!(names(bucket, "f/empty").await, ["f/empty"]);
    assert!(names(bucket, "nowhere/").await.is_empty());
    assert_eq!(folders(&Stores::new(), &location(bucket, "f")).await.unwrap(), ["_k=a%2Fb+c", "_temporary"]);
    assert!(find(&Stores::new(), &location(bucket, "f/_READY")).await.unwrap().is_none());
}

async fn odd_names_stay_as_they_are(bucket: &Bucket) {
    let keys = ["o/a b%20c#1.csv", "o/a1.csv", "o/a[1].csv", "o/t=10:00/订单 (1)+.csv", "o/x[1]/y?.csv"];
    put_all(bucket, &keys).await;
    assert_eq!(names(bucket, "o").await, keys);
    assert_eq!(names(bucket, "o/x[1]/*.csv").await, ["o/x[1]/y?.csv"]);
    for key in keys {
        let files = listing(bucket, key).await.unwrap().files;
        assert_eq!((files.len(), files[0].read(0..files[0].size).await.unwrap()), (1, key.into()));
    }
}

async fn globs_and_prefixes(bucket: &Bucket) {
    let (a, b, c) = ("g/dt=2026-03-10/a.csv", "g/dt=2026-03-11/b.parquet", "g/dt=2026-03-11/more/c.csv");
    let parts = ["g/out0000_part_00.parquet", "g/out0001_part_00.parquet"];
    put_all(bucket, &[a, b, c, parts[0], parts[1], "g/outmanifest", "g/outlet.csv", "g/day-10.txt", "g/_x/d.csv"])
        .await;
    for (pattern, expected) in [
        ("g/*/*.csv", &[a][..]),
        ("g/**/?.csv", &[a, c]),
        ("g/dt=*/**.csv", &[a, c]),
        ("g/dt=2026-03-1[1-9]", &[b, c]),
        ("g/*/", &[a, b, c]),
        ("g/_*/*", &["g/_x/d.csv"]),
        ("g/*.xlsx", &[]),
        ("g/out", &parts),
        ("g/out/", &[]),
        ("g/dt=2026-03-1", &[]),
        ("g/day-1", &[]),
        ("g/day-", &["g/day-10.txt"]),
    ] {
        assert_eq!(names(bucket, pattern).await, expected, "{pattern}");
    }
    assert_eq!(listing(bucket, "g/dt=2026-03-1").await.unwrap().ignored.len(), 2);
    let partitions = &listing(bucket, "g/*/a.csv").await.unwrap().files[0].partitions;
    assert_eq!(*partitions, [("dt".into(), Some("2026-03-10".into()))]);
}

async fn tables_are_never_plain_parquet(bucket: &Bucket) {
    put_all(bucket, &["d/t/_delta_log/0.json", "d/t/dt=1/0.parquet", "d/plain/metadata/notes.csv"]).await;
    put_all(bucket, &["i/t/metadata/v1.metadata.json", "i/t/data/dt=1/0.parquet"]).await;
    put_all(bucket, &["h/t/.hoodie/hoodie.properties", "h/t/2026/03/01/0.parquet"]).await;
    let delta = listing(bucket, "d/t").await.unwrap();
    assert!(delta.delta && delta.files.is_empty());
    for (format, patterns) in [
        (
            "Delta",
            &["d", "d/t/dt=1", "d/t/dt=2/", "d/t/*/*.parquet", "d/*/dt=1", "d/**/*.parquet", "d/t/dt=1/0.parquet"][..],
        ),
        ("Iceberg", &["i", "i/t", "i/t/data/", "i/t/data/dt=1/*.parquet", "i/*/data", "i/t/**/*.parquet"]),
        ("Hudi", &["h", "h/t", "h/t/2026/03/01", "h/*/2026"]),
    ] {
        for pattern in patterns {
            refused(listing(bucket, pattern).await, Fault::Job, format);
        }
    }
    assert_eq!(names(bucket, "d/*/*/*.csv").await, ["d/plain/metadata/notes.csv"]);
}

async fn manifests_are_kept_to(bucket: &Bucket) {
    put_all(bucket, &["m/dt=1/0", "m/stale"]).await;
    let url = format!("{}/m/dt=1/0", bucket.url);
    let read = async |manifest: String| {
        bucket.put("m/manifest", manifest).await;
        list_manifest(&Stores::new(), &format!("{}/m/", bucket.url), Path::new("/")).await.map(|listing| listing.files)
    };
    let redshift = |length: u64| {
        serde_json::json!({ "entries": [{ "url": url, "meta": { "content_length": length, "record_count": 3 } }] })
            .to_string()
    };
    let files = read(redshift(8)).await.unwrap();
    assert_eq!((files.len(), files[0].stated_rows, files[0].partitions.len()), (1, Some(3), 1));
    assert_eq!(read(format!("{url}\r\n\r\n")).await.unwrap()[0].location.to_string(), url);
    refused(read(redshift(9)).await, Fault::Input, "8 bytes in place of 9");
    refused(read(format!("{url}.gone")).await, Fault::Input, "missing");
    refused(read(format!("{url}\n{url}")).await, Fault::Input, "twice");
    refused(read("{}".into()).await, Fault::Input, "not a manifest");
}

async fn reads_are_pinned(bucket: &Bucket) {
    let mut content = vec![0; 9 << 20];
    fastrand::Rng::with_seed(1).fill(&mut content);
    bucket.put("p/file", content.clone()).await;
    let file = listing(bucket, "p").await.unwrap().files.remove(0);
    let found = find(&Stores::new(), &file.location).await.unwrap().unwrap();
    assert!(file.etag.is_some() && found.etag == file.etag);

    let ranges = vec![file.size - 8..file.size, 3..file.size - 1, 0..10, 7..7];
    for (range, bytes) in ranges.iter().zip(file.read_ranges(ranges.clone()).await.unwrap()) {
        assert!(bytes == content[range.start as usize..range.end as usize], "{range:?}");
    }
    refused(file.read(0..file.size + 1).await, Fault::Input, "cut off");

    content[0] ^= 1;
    bucket.put("p/file", content).await;
    refused(file.read(0..10).await, Fault::Input, "p/file changed");
    bucket.delete("p/file").await;
    refused(file.read(0..10).await, Fault::Input, "during the run");
}

async fn runs_are_committed_or_abandoned(bucket: &Bucket) {
    let run = |name: &str| RunFolder::new(Stores::new(), location(bucket, name));
    let first = run("r/run=1");
    first.put("diffs/check=a b%/0", Bytes::from("abc")).await.unwrap();
    assert!(first.written()[0].sha256.starts_with("ba7816bf") && first.written()[0].size == 3);
    first.commit(Bytes::from("{}")).await.unwrap();
    first.abandon().await;

    let second = run("r/run=2");
    second.put("diffs/0", Bytes::new()).await.unwrap();
    second.abandon().await;

    // The server that stands in for GCS does not know its create-only header.
    if !bucket.url.starts_with("gs:") {
        let intruder = run("r/run=1");
        refused(intruder.put("diffs/check=a b%/0", Bytes::from("xyz")).await, Fault::Input, "already exists");
        intruder.put("diffs/check=a b%/0", Bytes::from("abc")).await.unwrap();
        refused(intruder.commit(Bytes::from("[]")).await, Fault::Input, "already exists");
        intruder.abandon().await;
    }
    assert_eq!(bucket.keys("r").await, ["r/run=1/diffs/check=a b%/0", "r/run=1/summary.json"]);
    assert_eq!(folders(&Stores::new(), &location(bucket, "r")).await.unwrap(), ["run=1"]);
}

/// Runs `command_line` against a loopback server that answers every request with `response` and then stays silent.
/// Returns the command's output and the heads of its requests.
fn run_against_mock_bucket(command_line: &str, response: &'static str) -> (std::process::Output, Vec<String>) {
    use std::io::{BufRead, BufReader, Write};
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let environment = s3_environment(&format!("http://{}", listener.local_addr().unwrap()));
    let (sender, receiver) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let mut open_connections = Vec::new();
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(std::io::Result::ok);
            let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
            let empty_listing = "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 19\r\n\r\n<ListBucketResult/>";
            _ = stream.write_all(if head.contains("list-type") { empty_listing } else { response }.as_bytes());
            _ = sender.send(head);
            open_connections.push(stream);
        }
    });
    let shop = crate::commands::Shop::new();
    shop.write("a.csv", "id,v\nA,1\n");
    let output = crate::servers::isolate(&mut shop.command(command_line), environment).output().unwrap();
    (output, receiver.try_iter().collect())
}

#[test]
fn every_write_to_s3_has_a_checksum() {
    let not_found = "HTTP/1.1 404 Not Found\r\nConnection: close\r\nContent-Length: 0\r\n\r\n";
    let (_, mut heads) = run_against_mock_bucket("diff a.csv a.csv --key id --out s3://lake/out", not_found);
    heads.retain(|head| head.starts_with("PUT"));
    assert!(!heads.is_empty() && heads.iter().all(|head| head.contains("x-amz-checksum-sha256")), "{heads:?}");
}

#[test]
fn a_stalled_response_body_times_out() {
    let no_body = "HTTP/1.1 206 Partial Content\r\nConnection: close\r\nContent-Length: 9\r\nETag: \"1\"\r\n\
                   Content-Range: bytes 0-8/9\r\nLast-Modified: Sun, 01 Mar 2026 00:00:00 GMT\r\n\r\n";
    let (output, _) = run_against_mock_bucket("diff s3://lake/a.csv a.csv --key id", no_body);
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(3) && message.contains("no answer within 20 seconds"), "{message}");
}
