//! Clients in a second network namespace, joined to the test's own by a veth pair.

use std::{
    fs::File,
    io::{self, BufReader, ErrorKind},
    net::{IpAddr, SocketAddr, TcpStream},
    os::fd::AsFd,
    time::Duration,
};

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use socket2::{Domain, Socket, Type};

use super::{PATIENCE, client::Wire, eventually, namespaces::Isolated};

const SERVER_IPV4: &str = "198.51.100.1";
const SERVER_IPV6: &str = "2001:db8::1";

/// The kernel answers a SYN at once however busy the gateway is, so this much silence is a drop.
pub const SILENCE: Duration = Duration::from_millis(1500);

#[derive(Clone, Copy)]
pub struct Peer(IpAddr);

/// Takes addresses in 198.51.100.0/24 and 2001:db8::/32.
pub fn peers<const N: usize>(inside: &Isolated, addresses: [&str; N]) -> [Peer; N] {
    inside.run(&format!(
        "ip netns add peers
        ip link add name server type veth peer name clients netns peers
        ip address add {SERVER_IPV4}/24 dev server
        ip address add {SERVER_IPV6}/32 dev server nodad
        ip link set dev server up
        ip -n peers link set dev clients up"
    ));
    addresses.map(|address| {
        let rest = if address.contains(':') { "32 dev clients nodad" } else { "24 dev clients" };
        inside.run(&format!("ip -n peers address replace {address}/{rest}"));
        Peer(address.parse().unwrap())
    })
}

impl Peer {
    #[track_caller]
    pub fn connect(self, port: u16) -> Wire {
        let stream = self.try_connect(port, PATIENCE);
        let stream = stream.unwrap_or_else(|why| panic!("{} cannot connect: {why}", self.0));
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Wire(BufReader::new(stream))
    }

    /// A rejection is no drop.
    #[track_caller]
    pub fn await_drop(self, port: u16) {
        eventually(&format!("{} to be dropped", self.0), || {
            self.try_connect(port, SILENCE).err().filter(|why| why.kind() == ErrorKind::TimedOut)
        });
    }

    fn try_connect(self, port: u16, wait: Duration) -> io::Result<TcpStream> {
        let server = if self.0.is_ipv4() { SERVER_IPV4 } else { SERVER_IPV6 };
        let server = SocketAddr::new(server.parse().unwrap(), port);
        // A socket stays in the namespace of the thread that made it.
        let making = std::thread::spawn(move || {
            let namespace = File::open("/run/netns/peers")?;
            move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))?;
            Socket::new(Domain::for_address(server), Type::STREAM, None)
        });
        let socket = making.join().unwrap()?;
        socket.bind(&SocketAddr::new(self.0, 0).into())?;
        socket.connect_timeout(&server.into(), wait)?;
        Ok(socket.into())
    }
}
