//! Lists clap's commands and their flags as Markdown. A flag that several commands take is
//! described once.

use clap::{Arg, Command};
use indexmap::IndexSet;

pub fn page(cli: &Command) -> String {
    let all: Vec<_> = cli.get_subcommands().flat_map(shown).map(item).collect();
    let mut shared = IndexSet::new();
    let mut page = String::new();
    for command in cli.get_subcommands() {
        let about = command.get_long_about().or(command.get_about()).unwrap().to_string();
        let about: Vec<_> = about.split("\n\n").map(sentence).collect();
        page += &format!("\n## {}\n\n{}\n", command.get_name(), about.join(" "));

        let (mut own, mut also) = (String::new(), Vec::new());
        for argument in shown(command) {
            let item = item(argument);
            let is_shared = all.iter().filter(|other| **other == item).count() > 1;
            match argument.get_long() {
                Some(long) if is_shared => {
                    also.push(format!("`--{long}`"));
                    shared.insert(item);
                }
                _ => own += &item,
            }
        }
        if !own.is_empty() {
            page += &format!("\n{own}");
        }
        if !also.is_empty() {
            page += &format!("\n[Shared flags](#shared-flags): {}.\n", also.join(", "));
        }
    }
    page + "\n## Shared flags\n\n" + &shared.into_iter().collect::<String>()
}

fn shown(command: &Command) -> impl Iterator<Item = &Arg> {
    command.get_arguments().filter(|argument| !argument.is_hide_set())
}

/// clap drops the full stop of a short text.
fn sentence(text: &str) -> String {
    format!("{}.", text.trim_end_matches('.'))
}

fn item(argument: &Arg) -> String {
    let choices: Vec<_> =
        argument.get_possible_values().iter().map(|it| it.get_name().to_owned()).collect();
    let value = match argument.get_value_names() {
        Some([name, ..]) if choices.is_empty() => name.to_string(),
        _ => choices.join("|"),
    };
    let usage = match argument.get_long() {
        Some(long) if argument.get_action().takes_values() => format!("--{long} {value}"),
        Some(long) => format!("--{long}"),
        None if argument.is_last_set() => format!("-- {value}"),
        None => value,
    };
    let mut help = argument.get_help().expect("every flag has a doc comment").to_string();
    if let [default] = argument.get_default_values() {
        help += &format!(" [default: {}]", default.display());
    }
    if let Some(variable) = argument.get_env() {
        help += &format!(" [env: {}]", variable.display());
    }
    format!("- `{usage}`: {}\n", sentence(&help))
}
