//! Stands in for any number of hosts, for `tools/bench-scale`: a real SSH server whose agent gives recorded replies.
//!
//!     simulated-ssh HOST_KEY REPLIES ADDRESS:PORT...
//!
//! `REPLIES` is as for `simulated-link`. It prints a line once it listens, and the number of logins when its input
//! ends.

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use callsheet_protocol::frame::{self, Decoder};
use callsheet_protocol::{FromAgent, ModuleCall, Program, ToAgent, bootstrap};
use russh::server::{Auth, ChannelOpenHandle, Config, Handler, Msg, Session};
use russh::{Channel, ChannelId};
use tokio::net::TcpListener;

type Replies = Vec<(String, String, String)>;

static LOGINS: AtomicUsize = AtomicUsize::new(0);

struct Host {
    name: String,
    replies: Arc<Replies>,
    decoder: Decoder,
}

impl Host {
    fn answer(&self, exchange: u32, call: &ModuleCall) -> std::io::Result<Vec<u8>> {
        let is_for = |module: &str| matches!(&call.program, Program::Native(name) if name == module);
        match self.replies.iter().find(|(module, text, _)| is_for(module) && call.args.contains(text)) {
            Some((.., reply)) => frame::encode(
                exchange,
                &FromAgent::Reply { last: true },
                reply.replace("@HOST@", &self.name).as_bytes(),
            ),
            None => frame::encode(exchange, &FromAgent::Failed { message: format!("not recorded: {call:?}") }, &[]),
        }
    }
}

impl Handler for Host {
    type Error = russh::Error;

    async fn auth_publickey(&mut self, _: &str, _: russh::server::VerifiedPublicKey<'_>) -> Result<Auth, Self::Error> {
        LOGINS.fetch_add(1, Relaxed);
        Ok(Auth::Accept)
    }

    async fn channel_open_session(
        &mut self,
        _: Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), Self::Error> {
        reply.accept().await;
        Ok(())
    }

    async fn exec_request(&mut self, channel: ChannelId, _: &[u8], session: &mut Session) -> Result<(), Self::Error> {
        session.channel_success(channel)?;
        session.data(channel, bootstrap::READY)
    }

    async fn data(&mut self, channel: ChannelId, bytes: &[u8], session: &mut Session) -> Result<(), Self::Error> {
        self.decoder.push(bytes);
        while let Some(frame) = self.decoder.frame()? {
            if let ToAgent::Run { calls, .. } = frame.message {
                calls.iter().try_for_each(|call| session.data(channel, self.answer(frame.exchange, call)?))?;
            }
        }
        Ok(())
    }

    async fn channel_eof(&mut self, channel: ChannelId, session: &mut Session) -> Result<(), Self::Error> {
        session.exit_status_request(channel, 0)?;
        session.close(channel)
    }
}

async fn serve(listener: TcpListener, config: Arc<Config>, replies: Arc<Replies>) {
    while let Ok((socket, peer)) = listener.accept().await {
        let _ = socket.set_nodelay(true);
        let host = Host { name: peer.port().to_string(), replies: replies.clone(), decoder: Decoder::new(1 << 24) };
        tokio::spawn(russh::server::run_stream(config.clone(), socket, host));
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [key, replies, addresses @ ..] = &arguments[..] else {
        return Err("usage: simulated-ssh HOST_KEY REPLIES ADDRESS:PORT...".into());
    };
    let mut config = Config::default();
    config.keys.push(russh::keys::load_secret_key(key, None)?);
    (config.auth_rejection_time_initial, config.inactivity_timeout) = (Some(std::time::Duration::ZERO), None);
    let (config, replies) = (Arc::new(config), Arc::new(serde_json::from_slice::<Replies>(&std::fs::read(replies)?)?));
    let runtime = tokio::runtime::Runtime::new()?;
    for address in addresses {
        let listener = runtime.block_on(TcpListener::bind(address.as_str()))?;
        runtime.spawn(serve(listener, config.clone(), replies.clone()));
    }
    println!("listening");
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink())?;
    println!("{}", LOGINS.load(Relaxed));
    Ok(())
}
