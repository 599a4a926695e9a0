//! Delta snapshots, on the tables that `fixtures/delta/make.py` wrote.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::{DataType, Int64Type};
use jiff::Timestamp;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use tempfile::TempDir;
use tieout::error::{Fault, Result};
use tieout::store::{DeltaAt, DeltaColumn, DeltaSnapshot, Stores, delta_snapshot};

use crate::servers::Bucket;
use crate::store::{location, refused};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/delta").join(name)
}

async fn snapshot(bucket: &Bucket, table: &str, at: DeltaAt) -> Result<DeltaSnapshot> {
    delta_snapshot(&Stores::new(), &location(bucket, table), at).await
}

/// The live rows as `id:shop`, sorted.
async fn rows(snapshot: &DeltaSnapshot) -> String {
    let mut rows = Vec::new();
    for file in &snapshot.files {
        let bytes = file.object.read(0..file.object.size).await.unwrap();
        let batch = ParquetRecordBatchReader::try_new(bytes, 100).unwrap().next().unwrap().unwrap();
        let [(name, shop)] = &file.object.partitions[..] else { panic!("{:?}", file.object.partitions) };
        assert_eq!(name, "shop");
        for (row, id) in (0..).zip(batch[snapshot.columns[0].physical.as_str()].as_primitive::<Int64Type>().values()) {
            if !file.deleted.as_deref().unwrap_or_default().contains(&row) {
                rows.push(format!("{id}:{}", shop.as_deref().unwrap_or("null")));
            }
        }
    }
    rows.sort();
    rows.join(", ")
}

/// Part of the suite that runs on every store.
pub async fn versions_and_deletions(bucket: &Bucket) {
    let (orders, deleted) = ("delta 100%25 #订单/orders", "delta 100%25 #订单/deleted");
    bucket.upload(&fixture("orders"), orders).await;
    bucket.upload(&fixture("deleted"), deleted).await;
    for (table, at, version, expected) in [
        (orders, DeltaAt::Version(0), 0, "1:east, 2:east, 3:a/b c, 4:null"),
        (orders, DeltaAt::Version(1), 1, "1:east, 2:east, 3:a/b c, 4:null, 5:east"),
        (orders, DeltaAt::Newest, 2, "1:east, 2:east, 3:a/b c, 4:null, 5:east, 6:west"),
        (deleted, DeltaAt::Version(0), 0, "1:east, 2:east, 3:east, 4:east, 5:east, 6:east"),
        (deleted, DeltaAt::Time("2200-01-01T00:00Z".parse().unwrap()), 1, "1:east, 3:east, 4:east, 6:east"),
    ] {
        let snapshot = snapshot(bucket, table, at).await.unwrap();
        assert_eq!((snapshot.version, rows(&snapshot).await.as_str()), (version, expected));
        assert_eq!(snapshot.schema.field_with_name("amount").unwrap().data_type(), &DataType::Decimal128(12, 2));
    }
    let mapped = snapshot(bucket, deleted, DeltaAt::Newest).await.unwrap();
    assert_eq!(mapped.columns[2], DeltaColumn { name: "shop".into(), physical: "col-3".into(), partition: true });
    refused(snapshot(bucket, orders, DeltaAt::Version(3)).await, Fault::Input, "no version 3; its newest is 2");
    refused(snapshot(bucket, "nowhere", DeltaAt::Newest).await, Fault::Input, "not a Delta table");
}

async fn copy_of(name: &str) -> (TempDir, Bucket) {
    let folder = tempfile::tempdir().unwrap();
    let bucket = Bucket::local(folder.path());
    bucket.upload(&fixture(name), "t").await;
    (folder, bucket)
}

fn commit(folder: &TempDir, version: u64) -> PathBuf {
    folder.path().join(format!("t/_delta_log/{version:020}.json"))
}

#[tokio::test]
async fn a_time_picks_the_last_commit_at_or_before_it() {
    let (folder, bucket) = copy_of("orders").await;
    let time = |day: u64, clock: &str| format!("2026-03-0{day}T{clock}Z").parse::<Timestamp>().unwrap();
    for version in 0..3 {
        let committed = UNIX_EPOCH + Duration::from_secs(time(version + 1, "12:00").as_second() as u64);
        fs::File::open(commit(&folder, version)).unwrap().set_modified(committed).unwrap();
    }
    for (time, version) in [(time(1, "12:00"), 0), (time(2, "11:59"), 0), (time(2, "12:00"), 1), (time(9, "00:00"), 2)]
    {
        assert_eq!(snapshot(&bucket, "t", DeltaAt::Time(time)).await.unwrap().version, version, "{time}");
    }
    refused(snapshot(&bucket, "t", DeltaAt::Time(time(1, "11:59"))).await, Fault::Job, "2026-03-01T12:00");
}

#[tokio::test]
async fn what_was_cleaned_away_is_an_error() {
    let (folder, bucket) = copy_of("orders").await;
    let first = snapshot(&bucket, "t", DeltaAt::Version(0)).await.unwrap();
    let replaced = first.files.iter().find(|file| file.object.partitions[0].1.as_deref() == Some("east")).unwrap();
    fs::remove_file(replaced.object.location.to_string()).unwrap();
    refused(snapshot(&bucket, "t", DeltaAt::Version(0)).await, Fault::Input, "VACUUM");

    fs::remove_file(commit(&folder, 0)).unwrap();
    refused(snapshot(&bucket, "t", DeltaAt::Version(0)).await, Fault::Input, "cannot read version 0");
    assert_eq!(snapshot(&bucket, "t", DeltaAt::Newest).await.unwrap().files.len(), 4);
}

#[tokio::test]
async fn a_lost_deletion_vector_is_an_error() {
    let (_folder, bucket) = copy_of("deleted").await;
    bucket.delete("t/deletion_vector_00000000-0000-0000-0000-000000000001.bin").await;
    refused(snapshot(&bucket, "t", DeltaAt::Newest).await, Fault::Input, "deletion vector of");
}

#[tokio::test]
async fn an_unsupported_reader_feature_is_refused_by_name() {
    for feature in ["typeWidening", "notInventedYet"] {
        let (folder, bucket) = copy_of("deleted").await;
        let log = fs::read_to_string(commit(&folder, 0)).unwrap();
        fs::write(
            commit(&folder, 0),
            log.replace("\"deletionVectors\"", &format!("\"deletionVectors\", \"{feature}\"")),
        )
        .unwrap();
        refused(snapshot(&bucket, "t", DeltaAt::Newest).await, Fault::Job, feature);
    }
}

#[test]
fn nested_members_are_read_by_their_physical_names() {
    use serde_json::json;
    let create_field = |name: &str, data_type, id: u32| {
        let metadata = json!({ "delta.columnMapping.id": id, "delta.columnMapping.physicalName": format!("col-{id}") });
        json!({ "name": name, "type": data_type, "nullable": true, "metadata": metadata })
    };
    // `col-3` was dropped, and `fee` was added after the file was written.
    let members = [create_field("net", json!("long"), 4), create_field("fee", json!("long"), 5)];
    let payment = create_field("payment", json!({ "type": "struct", "fields": members }), 2);
    let schema = json!({ "type": "struct", "fields": [create_field("id", json!("long"), 1), payment] });
    let columns = "columns: { id: id, net: { sql: payment.net }, fee: { sql: payment.fee } }";
    let job =
        format!("sources:\n  a: {{ path: a, {columns} }}\nchecks:\n  c: {{ unique: {{ source: a, key: id }} }}\n");
    let stage = crate::cases::stage::Stage::new();
    stage.write("job.yaml", &format!("name: j\n{job}").into());
    stage.write("a/0.parquet", &json!(["col-1:int col-2:nested", r#"1 {"col-3":100,"col-4":97}"#]));
    let size = std::fs::metadata(stage.path().join("a/0.parquet")).unwrap().len();
    let actions = [
        json!({ "protocol": { "minReaderVersion": 2, "minWriterVersion": 5 } }),
        json!({ "metaData": {
            "id": "00000000-0000-0000-0000-000000000001", "format": { "provider": "parquet", "options": {} },
            "schemaString": schema.to_string(), "partitionColumns": [],
            "configuration": { "delta.columnMapping.mode": "name", "delta.columnMapping.maxColumnId": "5" },
        } }),
        json!({ "add": { "path": "0.parquet", "partitionValues": {}, "size": size, "modificationTime": 0, "dataChange": true } }),
    ];
    stage.write("a/_delta_log/00000000000000000000.json", &actions.map(|action| action.to_string()).join("\n").into());
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_tieout"));
    command.args(["sql", "job.yaml", "SELECT net, fee FROM a", "--json"]).current_dir(stage.path());
    assert_eq!(crate::commands::Done::of(command, 0).summaries(), [json!([{ "net": 97, "fee": null }])]);
}
