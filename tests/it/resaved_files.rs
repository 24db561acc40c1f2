//! Files that went through a spreadsheet or an editor give the clean file's answer, or an error that
//! names the cause.

use crate::support::traces::{edited_recording, trace};
use crate::support::{Project, has};

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
}

/// As a spreadsheet saves it: quotes only where they are needed.
fn delimited(text: &str, delimiter: &str) -> Vec<u8> {
    let fields = regex::Regex::new(r#""([^"]*)"(,?)|([^,\n]+)(,?)"#).unwrap();
    let saved = fields.replace_all(text, |found: &regex::Captures| {
        let (_, [field, comma]) = found.extract();
        let quote = if field.contains(delimiter) { "\"" } else { "" };
        format!("{quote}{field}{quote}{}", comma.replace(',', delimiter))
    });
    saved.as_bytes().into()
}

type Save = fn(&str) -> Vec<u8>;

const BY_AN_EDITOR: [Save; 6] = [
    |text| format!("\u{feff}{text}").into(),
    |text| text.replace('\n', "\r\n").into(),
    |text| utf16(&text.replace('\n', "\r\n"), u16::to_le_bytes),
    |text| utf16(text, u16::to_be_bytes),
    |text| text.replace('\n', "\n\n").into(),
    |text| text.trim_end().into(),
];

const BY_A_SPREADSHEET: [Save; 6] = [
    |text| delimited(text, ","),
    |text| delimited(text, ";"),
    |text| delimited(text, "\t"),
    |text| format!("Trace of Tuesday's run,,\n,,\n{text},,,\n").into(),
    |text| {
        text.split_once('\n')
            .map(|(header, rows)| format!("{}\n{rows}", header.to_uppercase()))
            .unwrap()
            .into()
    },
    |text| format!("sep=,\n{}", text.replace('\n', ",\n")).into(),
];

#[test]
fn a_saved_trace_gives_the_clean_files_answer() {
    let answer = |project: &Project| {
        project.probegate("trace . --region probe_region --format json").exits(0).json()
    };
    for recording in ["rocm-6.4/disjoint", "rocm-7.2/disjoint"] {
        let clean = answer(&edited_recording(recording, "true"));
        for (index, save) in BY_AN_EDITOR.iter().chain(&BY_A_SPREADSHEET).enumerate() {
            let project = edited_recording(recording, "true");
            for name in project.sh("ls").lines() {
                project.write(name, save(&project.read(name)));
            }
            assert_eq!(answer(&project), clean, "way {index}");
        }
    }
}

#[test]
fn a_saved_suite_gives_the_clean_files_plan() {
    let project = Project::built_in();
    let clean = project.read("probegate.yaml");
    let plan = project.probegate("plan").exits(0).stdout;
    let other_case: Save =
        |text| text.replace("region:", "Region:").replace("\ntargets:", "\nTARGETS:").into();
    for (index, save) in BY_AN_EDITOR.iter().chain([&other_case]).enumerate() {
        project.write("probegate.yaml", save(&clean));
        assert_eq!(project.probegate("plan").exits(0).stdout, plan, "way {index}");
    }
}

const UNREAD: [(Save, &str); 2] = [
    (|text| text.replace('\n', "\r").into(), "with LF or CRLF line ends"),
    (|text| text.encode_utf16().flat_map(u16::to_le_bytes).collect(), "save the file as UTF-8"),
];

#[test]
fn a_suite_that_would_need_a_guess_is_refused_with_the_cause() {
    let project = Project::built_in();
    let clean = project.read("probegate.yaml");
    let others: [(Save, &str); 2] = [
        (|text| [b"#\n# caf\xe9\n", text.as_bytes()].concat(), "line 2 is not UTF-8"),
        (|text| text.replace("  ", "\t").into(), "spaces, not tabs"),
    ];
    for (save, cause) in UNREAD.into_iter().chain(others) {
        project.write("probegate.yaml", save(&clean));
        project.probegate("plan").exits(2).says("probegate.yaml").says(cause);
    }
}

#[test]
fn a_trace_that_would_need_a_guess_is_refused_with_the_cause() {
    const KERNELS: &str = "10231_kernel_trace.csv";
    for (save, cause) in UNREAD {
        let project = edited_recording("rocm-7.2/matmul", "true");
        project.write(KERNELS, save(&project.read(KERNELS)));
        project.probegate("trace .").exits(2).says(KERNELS).says(cause);
    }
    for grouped in [r#""1,024""#, "1.000"] {
        let edit = format!("sed -i '2s/[0-9]*$/{grouped}/' $K");
        trace("rocm-7.2/matmul", &edit).exits(2).says("no thousands separators");
    }
    let edit = r#"sed -i '2s/[0-9.e+]*\(,[0-9]*,[0-9]*\)$/"1,024"\1/' *counter_collection.csv"#;
    trace("conformance/rocm-7.2/counters", edit).exits(2).says("no thousands separators");
}

#[test]
fn doubled_quotes_are_one_quote_unless_rocprofv3_wrote_them() {
    let doubled = r#"sed -i 's/"probe_region"/"say ""hi"""/' $M"#;
    edited_recording("rocm-7.2/matmul", doubled)
        .probegate(r#"trace . --region 'say ""hi""'"#)
        .exits(0);
    edited_recording("rocm-7.2/matmul", &format!("{doubled}; sed -i '1s/\"//g' $M"))
        .probegate(r#"trace . --region 'say "hi"'"#)
        .exits(0);
}

#[test]
fn rounded_timestamps_never_scope() {
    let round = |file: &str| format!(r"sed -i 's/,2862[0-9]\{{9\}}/,2.8627E+12/g' {file}");
    trace("rocm-7.2/matmul", &round("$M")).exits(2).says("lost their precision");
    trace("rocm-7.2/matmul", &round("$K $H")).exits(2).says("lost their precision");
    // Launches do not depend on the kernels' own times.
    let report =
        trace("rocm-7.2/matmul", &round("$K")).exits(0).says("(2 of 3)").says("        ? us");
    has(&report.stdout, "warning: timestamps in 10231_kernel_trace.csv have lost their precision");
}

#[test]
fn timestamps_that_needed_repair_are_warned_of() {
    trace("rocm-7.2/matmul", r"sed -i '3s/,\(2862[0-9]*\),\(2862[0-9]*\)/,\2,\1/' $K")
        .exits(0)
        .says("needed repair");
    trace(
        "rocm-7.2/matmul",
        "echo 'start time is after end time. Swapping the values' >stderr.log",
    )
    .exits(0)
    .says("had to repair");
}
