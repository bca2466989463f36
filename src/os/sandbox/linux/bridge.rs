//! Lets commands on the private loopback reach one port of the host's.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use rustix::net::{AddressFamily, SocketType};
use tokio::net::{TcpSocket, TcpStream};
use tokio_util::task::AbortOnDropHandle;

use super::namespaces::{Namespaces, in_child};

pub fn start(namespaces: &Arc<Namespaces>, port: u16) -> io::Result<AbortOnDropHandle<()>> {
    let namespaces = namespaces.clone();
    // A socket belongs to the namespace that it was made in, whoever holds it.
    let [socket] = in_child(move || {
        namespaces.enter(None, true)?;
        let socket = rustix::net::socket(AddressFamily::INET, SocketType::STREAM, None)?;
        rustix::net::bind(&socket, &SocketAddr::from((Ipv4Addr::LOCALHOST, port)))?;
        rustix::io::ioctl_fionbio(&socket, true)?;
        Ok([socket])
    })?;
    let listener = TcpSocket::from_std_stream(socket.into()).listen(128)?;
    let on_host =
        [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()].map(|ip| SocketAddr::new(ip, port));
    Ok(AbortOnDropHandle::new(tokio::spawn(async move {
        while let Ok((mut inside, _)) = listener.accept().await {
            tokio::spawn(async move {
                tokio::io::copy_bidirectional(&mut inside, &mut TcpStream::connect(&on_host[..]).await?).await
            });
        }
    })))
}
