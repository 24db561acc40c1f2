//! A damaged trace is an error that names the file, never a panic or a smaller count.

use probegate::trace::{Region, kernel_report};

use crate::support::traces::{edited_recording, trace};
use crate::support::{Project, captures, has, lacks};

#[test]
fn damaged_csv_names_the_file_and_the_place() {
    let cases = [
        ("truncate -s -40 $K", "kernel_trace.csv, line 4: the row does not have"),
        ("sed -i '2s/at::native.*//' $K", "kernel_trace.csv, line 2: the row does not have"),
        ("sed -i '2{N;s/at::native.*\\n//}' $K", "line 2: the row breaks off"),
        ("sed -i '3s/$/,7/' $K", "kernel_trace.csv, line 3"),
        ("sed -i '3s/,10231,/,x,/' $K", "line 3: Thread_Id is `x`"),
        ("sed -i s/__amd_rocclr_fillBufferAligned// $K", "line 3: Kernel_Name is ``"),
        ("truncate -s -3 $H", "hip_api_trace.csv, line 6: it ends at"),
        ("truncate -s -3 $M", "marker_api_trace.csv, line 2: it ends at"),
        (
            "sed -i 1s/Kernel_Name/Other/ $K",
            "kernel_trace.csv, line 1: the header has no Kernel_Name",
        ),
        ("sed -i 1s/Dispatch_Id/Other/ $K", "no Dispatch_Id"),
        ("sed -i 1s/Function/Other/ $M", "no Function or Name"),
        ("sed -i 1d $K", "kernel_trace.csv, line 1: no rocprofv3 header"),
        (": >$M", "marker_api_trace.csv, line 1: no rocprofv3 header"),
        ("gzip $K && truncate -s -30 $K.gz", "kernel_trace.csv.gz"),
        ("head -c 5000000 /dev/zero >>$K", "line 5: a row is over the limit"),
        ("rm *.csv && echo a,b >other.csv", "other.csv: this is not a kernel"),
        ("rm *.csv", "no rocprofv3 trace is here"),
        ("mkdir -p $(seq -s / 40)", "folders deep"),
        ("ln -s nowhere 2_kernel_trace.csv", "2_kernel_trace.csv: No such file"),
        ("echo nonsense >1_results.db", "1_results.db"),
        (
            "printf '{\"x\":' >1_results.json; head -c 999 /dev/zero | tr '\\0' [ >>1_results.json",
            "nesting is over the limit",
        ),
        (
            "printf '{\"x\":\"' >1_results.json; head -c 5000000 /dev/zero | tr '\\0' a >>1_results.json",
            "a string is over the limit",
        ),
    ];
    for (edit, said) in cases {
        assert_eq!(trace("rocm-7.2/matmul", edit).exits(2).says(said).stdout, "");
    }
}

#[test]
fn a_trace_that_does_not_exist_is_named() {
    Project::new().probegate("trace nowhere").exits(2).says("nowhere: No such file");
}

#[test]
fn a_gzip_bomb_is_refused() {
    let bomb =
        "(printf '{\"x\":'; head -c 70000000 /dev/zero | tr '\\0' ' ') | gzip >1_results.json.gz";
    trace("rocm-7.2/matmul", bomb).exits(2).says("1_results.json.gz: it unpacks to over");
}

fn real_capture() -> String {
    captures("emulated/hip-7.2/basic/trace/vm").display().to_string()
}

#[test]
fn damaged_json_and_databases_name_the_file() {
    let real = real_capture();
    let cases = [
        ("json", "truncate -s -9 *", "3109_results.json: EOF while parsing"),
        ("json", "sed -i 's/\"dispatch_id\"/\"other\"/' *", "missing field `dispatch_id`"),
        ("db", "truncate -s 200000 *", "3109_results.db: "),
        (
            "db",
            "dd if=/dev/zero of=$(ls) bs=4096 seek=12 count=20 conv=notrunc",
            "3109_results.db: ",
        ),
        ("db", "echo rows >3109_results.db-wal", "-wal file"),
        ("db", "gzip * && truncate -s -100 *", "3109_results.db.gz: gzip fails after"),
    ];
    for (format, edit, said) in cases {
        let project = Project::new();
        project.sh(&format!("cp '{real}'/*.{format}.gz . && gzip -d * && {edit}"));
        project.probegate("trace .").exits(2).says(said);
    }
}

#[test]
fn a_database_whose_query_never_ends_is_interrupted() {
    let project = Project::new();
    project.sh(&format!("cp '{}'/*.db.gz . && gzip -d *", real_capture()));
    let endless = "DROP VIEW rocpd_info_agent; CREATE VIEW rocpd_info_agent AS WITH RECURSIVE c(x) AS (SELECT 1 UNION ALL \
        SELECT x + 1 FROM c) SELECT '' guid, x absolute_index, '' name FROM c WHERE x = 0";
    rusqlite::Connection::open(project.dir.join("3109_results.db"))
        .unwrap()
        .execute_batch(endless)
        .unwrap();
    project.probegate("trace .").exits(2).says("`rocpd_info_agent`: interrupted");
}

#[test]
fn names_and_messages_cannot_reach_the_terminal_as_codes() {
    let project = edited_recording(
        "rocm-7.2/matmul",
        r"sed -i 's/__amd_rocclr/::error::\x1b[2J\xc2\x9b/' $K; sed -i 's/probe_region/p\x1b[1m/' $M",
    );
    for flags in ["--region-regex p.*", "--region absent", "--format json"] {
        lacks(&project.probegate(&format!("trace . {flags}")).said(), "\u{9b}");
    }
    has(&project.probegate("trace .").stdout, r"    :\:error::\u{1b}[2J\u{9b}");
}

/// Random damage to real files. A read that succeeds must have every row that still has its line.
#[test]
fn no_damage_panics_or_loses_a_row() {
    let project = edited_recording("rocm-7.2/disjoint", "true");
    let mut rng = fastrand::Rng::with_seed(7);
    let names: Vec<_> = project.sh("ls").lines().map(str::to_owned).collect();
    let mut refused = 0;
    for _ in 0..1500 {
        let name = rng.choice(&names).unwrap();
        let clean = project.read(name).into_bytes();
        let mut bytes = clean.clone();
        let at = rng.usize(..clean.len());
        let junk = *rng
            .choice(&["", ",", "\"", "\n", "\",\"", "\0", "-", "e+99", "99999999999999999999"])
            .unwrap();
        bytes.splice(at..clean.len().min(at + rng.usize(..12)), junk.bytes());
        project.write(name, bytes);
        match kernel_report(&project.dir, Some(&Region::named("probe_region")), 0) {
            Ok(report) => assert_eq!(report.total, 7, "`{junk}` at byte {at} of {name}"),
            Err(_) => refused += 1,
        }
        project.write(name, clean);
    }
    assert!(refused > 200, "{refused}");
}
