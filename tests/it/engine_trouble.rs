//! An engine that goes silent or cuts a stream. Every wait has a limit, and the run is red.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::{Place, Project};

#[derive(Clone, Copy)]
enum Trouble {
    /// Passes on none of the answer.
    Silence,
    /// Passes on the answer up to the read that contains this text, and then closes or goes silent.
    CutAfter(&'static str),
    SilenceAfter(&'static str),
}

/// Passes connections on to the real engine, with trouble in the answers to matching requests.
fn proxy(project: &mut Project, request: &str, trouble: Trouble) {
    let engine = std::env::var("DOCKER_HOST")
        .map_or("/var/run/docker.sock".into(), |host| host.replace("unix://", ""));
    let path = project.aside.join("proxy.sock");
    let request = regex::bytes::Regex::new(request).unwrap();
    let listener = UnixListener::bind(&path).unwrap();
    project.sh("chmod 666 ../aside/proxy.sock");
    project.set("DOCKER_HOST", &format!("unix://{}", path.display()));
    project.set("PROBEGATE_ENGINE_TIMEOUT", "8s");
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let server = UnixStream::connect(&engine).unwrap();
            let matched = Arc::new(AtomicBool::new(false));
            let from = client.try_clone().unwrap();
            let to = server.try_clone().unwrap();
            let request = request.clone();
            let flag = matched.clone();
            std::thread::spawn(move || {
                pass(from, to, |bytes| {
                    flag.fetch_or(request.is_match(bytes), Ordering::SeqCst);
                    true
                });
            });
            std::thread::spawn(move || answer(server, client, &matched, trouble));
        }
    });
}

/// Copies while `before` allows each piece.
fn pass(mut from: UnixStream, mut to: UnixStream, mut before: impl FnMut(&[u8]) -> bool) {
    let mut buffer = [0; 1 << 16];
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        if !before(&buffer[..count]) || to.write_all(&buffer[..count]).is_err() {
            break;
        }
    }
    let _ = to.shutdown(Shutdown::Write);
}

fn answer(server: UnixStream, client: UnixStream, matched: &AtomicBool, trouble: Trouble) {
    let mut is_due = matches!(trouble, Trouble::Silence);
    pass(server.try_clone().unwrap(), client, |bytes| match trouble {
        _ if !matched.load(Ordering::SeqCst) => true,
        Trouble::CutAfter(_) if is_due => false,
        _ if is_due => stay_silent(&server),
        Trouble::CutAfter(text) | Trouble::SilenceAfter(text) => {
            is_due = String::from_utf8_lossy(bytes).contains(text);
            true
        }
        Trouble::Silence => true,
    });
}

/// Reads the answer to its end first: the engine keeps a container locked until its download has
/// been read, and other tests would wait for that lock.
fn stay_silent(mut server: &UnixStream) -> ! {
    let _ = std::io::copy(&mut server, &mut std::io::sink());
    loop {
        std::thread::park();
    }
}

fn is_the_runners_fault(request: &str, trouble: Trouble, said: &str) {
    let gate = "run: [sh, -c, 'echo started; sleep 1; echo Traceback'], expect: { output: { matches: [started], lacks: [Traceback] } }";
    let mut project = Project::on(Place::Docker, &format!("gates: {{ g: {{ {gate} }} }}"));
    project.write("big", vec![b'x'; 900_000]);
    // Only an engine that cannot use our folders is sent any files.
    if request.contains("/archive") {
        project.set_key("targets/t/container", serde_json::json!({ "user": "1234" }));
        project.run_as_engine_user();
    }
    proxy(&mut project, request, trouble);
    project.run("").exits(3).has("t/g/output", "error runner", said);
}

#[test]
#[ignore = "needs Docker"]
fn a_log_that_is_cut_is_not_taken_as_whole() {
    is_the_runners_fault("/attach", Trouble::CutAfter("started"), "its log is not whole");
}

#[test]
#[ignore = "needs Docker"]
fn output_that_stalls_is_the_runners_fault() {
    is_the_runners_fault("/attach", Trouble::SilenceAfter("started"), "silent for 8s");
}

#[test]
#[ignore = "needs Docker"]
fn a_download_that_stalls_is_the_runners_fault() {
    is_the_runners_fault("^GET .*/archive", Trouble::SilenceAfter("xxxx"), "silent for 8s");
}

#[test]
#[ignore = "needs Docker"]
fn a_download_that_is_cut_is_the_runners_fault() {
    is_the_runners_fault("^GET .*/archive", Trouble::CutAfter("xxxx"), "could not be copied out");
}

#[test]
#[ignore = "needs Docker"]
fn any_request_that_gets_no_answer_is_the_runners_fault() {
    std::thread::scope(|threads| {
        for request in
            ["/containers/create", "^PUT .*/archive", "/start ", "/images/.*/json", "/wait"]
        {
            threads.spawn(move || is_the_runners_fault(request, Trouble::Silence, "engine"));
        }
    });
}
