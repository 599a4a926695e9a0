//! What only local disk has: links, relative paths and files written in place.

use std::fs;
use std::os::unix::fs::symlink;

use tieout::error::Fault;
use tieout::store::{Stores, list};

use crate::servers::Bucket;
use crate::store::{listing, names, refused};

#[tokio::test]
async fn links_are_followed_and_a_broken_one_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let bucket = Bucket::local(folder.path());
    bucket.put("real/deep/0.csv", "x").await;
    bucket.put("a/1.csv", "x").await;
    symlink("../real/deep", folder.path().join("a/link")).unwrap();
    symlink("gone", folder.path().join("a/.#editor-lock")).unwrap();
    assert_eq!(names(&bucket, "a").await, ["a/1.csv", "a/link/0.csv"]);
    assert_eq!(listing(&bucket, "a/link/../deep/0.csv").await.unwrap().files.len(), 1);

    symlink("gone", folder.path().join("a/lost")).unwrap();
    for pattern in ["a", "a/lost", "a/lost/dt=1/", "a/*/*.csv", "a/**/*.csv"] {
        refused(listing(&bucket, pattern).await, Fault::Input, "a/lost is a link");
    }
    assert_eq!(names(&bucket, "a/*.csv").await, ["a/1.csv"]);
}

#[tokio::test]
async fn a_name_that_the_local_store_hides_is_not_dropped() {
    let folder = tempfile::tempdir().unwrap();
    let bucket = Bucket::local(folder.path());
    fs::write(folder.path().join("0.parquet#1"), "x").unwrap();
    assert_eq!(listing(&bucket, "").await.unwrap().ignored[0].reason, "an unfinished write");
    fs::write(folder.path().join("batch#2"), "x").unwrap();
    refused(listing(&bucket, "").await, Fault::Input, "batch#2");
}

#[tokio::test]
async fn wildcards_in_the_base_are_plain_and_a_write_in_place_is_noticed() {
    let folder = tempfile::tempdir().unwrap();
    let base = folder.path().join("jobs [old]");
    fs::create_dir(&base).unwrap();
    fs::write(base.join("a.csv"), "one").unwrap();
    let file = list(&Stores::new(), "*.csv", &base).await.unwrap().files.remove(0);
    assert_eq!(file.read(0..3).await.unwrap(), "one");
    fs::write(base.join("a.csv"), "1").unwrap();
    refused(file.read(0..3).await, Fault::Input, "a.csv changed");
}
