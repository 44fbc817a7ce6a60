-- A Snort 3 configuration for the generated traces. It has the inspectors of a default sensor and
-- leaves their limits and the matcher as Snort 3 ships them, so that costs are those of a stock
-- sensor. It needs no other file and loads no rules:
--
--   snort -c rules/snort3.lua -R rules/snort3.rules -r trace.pcap -A fast

HOME_NET = '[198.18.0.0/15,2001:db8::/32]'
EXTERNAL_NET = 'any'

-- The variables that public rule sets expect.
ips = {
    variables = {
        nets = {
            HOME_NET = HOME_NET,
            EXTERNAL_NET = EXTERNAL_NET,
            DNS_SERVERS = HOME_NET,
            FTP_SERVERS = HOME_NET,
            HTTP_SERVERS = HOME_NET,
            SIP_SERVERS = HOME_NET,
            SMTP_SERVERS = HOME_NET,
            SQL_SERVERS = HOME_NET,
            SSH_SERVERS = HOME_NET,
            TELNET_SERVERS = HOME_NET,
        },
        ports = {
            FILE_DATA_PORTS = '80 110 143 8080',
            FTP_PORTS = '21',
            HTTP_PORTS = '80 8080',
            ORACLE_PORTS = '1521',
            SIP_PORTS = '5060 5061',
            SSH_PORTS = '22',
        },
    },
}

-- Log every queued event, so that another rule's alert on the same packet cannot hide ours.
event_queue = { max_queue = 16, log = 16 }
search_engine = { max_queue_events = 16 }

-- Flows and their reassembly.
stream = {}
stream_icmp = {}
stream_ip = { policy = 'linux' }
stream_tcp = { policy = 'linux' }
stream_udp = {}

-- These see every packet or every flow.
appid = {}
arp_spoof = {}
back_orifice = {}
normalizer = {}
port_scan = {}

-- Each of these sees the flows that the binder gives it.
dce_smb = {}
dce_tcp = {}
dce_udp = {}
dnp3 = {}
dns = {}
ftp_client = {}
ftp_data = {}
ftp_server = {
    ftp_cmds = 'USER PASS ACCT AUTH PBSZ PROT FEAT OPTS SYST HELP NOOP QUIT TYPE MODE STRU CWD CDUP '
        .. 'PWD MKD RMD DELE RNFR RNTO SIZE MDTM STAT SITE ABOR',
    login_cmds = 'USER PASS',
    encr_cmds = 'AUTH',
    data_chan_cmds = 'PORT PASV EPRT EPSV',
    data_rest_cmds = 'REST',
    data_xfer_cmds = 'LIST NLST MLSD RETR STOR STOU APPE',
    file_get_cmds = 'RETR',
    file_put_cmds = 'STOR STOU',
}
http_inspect = {}
http2_inspect = {}
imap = {}
js_norm = {}
modbus = {}
pop = {}
rpc_decode = {}
sip = {}
smtp = {}
ssh = {}
ssl = {}
telnet = {}

-- The wizard names a flow's service from its first bytes, on whatever port.
wizard = {
    curses = { 'dce_smb', 'dce_tcp', 'dce_udp', 'sslv2' },
    hexes = {
        { service = 'ssl', proto = 'tcp', to_client = { '|16 03|' }, to_server = { '|16 03|' } },
        { service = 'http2', proto = 'tcp', to_server = { 'PRI |2a| HTTP/2' } },
    },
    spells = {
        {
            service = 'http',
            proto = 'tcp',
            to_client = { 'HTTP/' },
            to_server = { 'CONNECT', 'DELETE', 'GET', 'HEAD', 'PATCH', 'POST', 'PUT', 'TRACE' },
        },
        { service = 'smtp', proto = 'tcp', to_client = { '220*SMTP' }, to_server = { 'EHLO', 'HELO' } },
        { service = 'ftp', proto = 'tcp', to_client = { '220*FTP' } },
        { service = 'ssh', proto = 'tcp', to_client = { 'SSH-' }, to_server = { 'SSH-' } },
        { service = 'pop3', proto = 'tcp', to_client = { '+OK' } },
        { service = 'imap', proto = 'tcp', to_client = { '** OK' } },
        { service = 'sip', to_client = { 'SIP/' }, to_server = { 'INVITE', 'REGISTER' } },
    },
}

binder = {}

local function bind(when, inspector)
    table.insert(binder, { when = when, use = { type = inspector } })
end

-- These protocols have no opening that the wizard knows.
bind({ role = 'server', proto = 'tcp', ports = '23' }, 'telnet')
bind({ role = 'server', proto = 'tcp', ports = '53' }, 'dns')
bind({ role = 'server', proto = 'udp', ports = '53' }, 'dns')
bind({ role = 'server', proto = 'tcp', ports = '111' }, 'rpc_decode')
bind({ role = 'server', proto = 'tcp', ports = '502' }, 'modbus')
bind({ role = 'server', proto = 'tcp', ports = '20000' }, 'dnp3')

bind({ service = 'dcerpc', proto = 'tcp' }, 'dce_tcp')
bind({ service = 'dcerpc', proto = 'udp' }, 'dce_udp')
bind({ service = 'ftp' }, 'ftp_server')
bind({ service = 'ftp-data' }, 'ftp_data')
bind({ service = 'http' }, 'http_inspect')
bind({ service = 'http2' }, 'http2_inspect')
bind({ service = 'netbios-ssn' }, 'dce_smb')
bind({ service = 'pop3' }, 'pop')
for _, service in ipairs({ 'imap', 'sip', 'smtp', 'ssh', 'ssl' }) do
    bind({ service = service }, service)
end

-- The first binding that fits wins, so the wizard comes last.
table.insert(binder, { use = { type = 'wizard' } })

-- The class names that public rule sets use, by priority: Snort refuses a rule whose class is
-- undefined.
classifications = {}
for priority, names in ipairs({
    [[attempted-admin attempted-user policy-violation shellcode-detect successful-admin
    successful-user trojan-activity unsuccessful-user web-application-attack]],
    [[attempted-dos attempted-recon bad-unknown default-login-attempt denial-of-service misc-attack
    non-standard-protocol rpc-portmap-decode successful-dos successful-recon-largescale
    successful-recon-limited suspicious-filename-detect suspicious-login system-call-detect
    unusual-client-port-connection web-application-activity]],
    [[misc-activity network-scan not-suspicious protocol-command-decode string-detect unknown]],
}) do
    for name in names:gmatch('%S+') do
        table.insert(classifications, { name = name, text = name, priority = priority })
    end
end
