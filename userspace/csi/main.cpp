// SPDX-License-Identifier: GPL-2.0
#include "agent.h"
#include "controller.h"
#include "ibtrs/files.h"
#include "ibtrs/text.h"
#include "identity.h"
#include "node.h"

#include <CLI/CLI.hpp>
#include <fmt/format.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_builder.h>

#include <csignal>
#include <thread>

namespace ibtrs::csi {
namespace {

constexpr std::chrono::seconds tidying_period(5);
/// CSI allows a node's id 256 bytes, and the key takes 65.
constexpr std::size_t longest_node_name = 191;

struct Options {
    std::string endpoint;
    std::string node_name;
    std::vector<std::string> servers;
    std::string tls_folder = "/etc/ibtrs/tls";
    std::string listen = "[::]:1254";
    std::string pool;
    std::vector<std::string> paths;
};

grpc::SslCredentialsOptions read_tls(const std::string &folder) {
    const auto read = [&](const char *name) {
        std::string text = read_file(folder + "/" + name, std::size_t{1} << 20);
        // Given no authority, gRPC would trust the system's.
        if (text.find("-----BEGIN") == std::string::npos) {
            throw Error(Failure::invalid, folder + "/" + name, "is not in the PEM format",
                        "Make it as kubernetes.md says.");
        }
        return text;
    };
    return {read("ca.crt"), read("tls.key"), read("tls.crt")};
}

[[noreturn]] void serve(const std::string &address,
                        const std::shared_ptr<grpc::ServerCredentials> &credentials,
                        std::initializer_list<grpc::Service *> services,
                        const std::function<void()> &tidy) {
    grpc::ServerBuilder builder;
    builder.AddListeningPort(address, credentials);
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 5000);
    for (grpc::Service *service : services) {
        builder.RegisterService(service);
    }
    const auto server = builder.BuildAndStart();
    if (!server) {
        throw Error(Failure::failed, in_quotes(address), "cannot be listened on",
                    "The line above says why.");
    }
    log("listening on " + address);
    while (true) {
        answer("tidying", "", tidy);
        std::this_thread::sleep_for(tidying_period);
    }
}

[[noreturn]] void serve_csi(const Options &options, grpc::Service &service,
                            const std::function<void()> &tidy) {
    Identity identity;
    serve(options.endpoint, grpc::InsecureServerCredentials(), {&identity, &service}, tidy);
}

void run_node(const Options &options) {
    if (options.node_name.empty() || options.node_name.size() > longest_node_name ||
        printable(options.node_name) != options.node_name) {
        throw Error(Failure::invalid, "--node-id", "cannot be " + in_quotes(options.node_name),
                    fmt::format("Give 1 to {} characters of ASCII.", longest_node_name));
    }
    Node node(System::at(), options.node_name);
    serve_csi(options, node, [&] { node.tidy(); });
}

void run_controller(const Options &options) {
    std::map<std::string, std::string> addresses;
    for (const std::string &server : options.servers) {
        const auto parts = split(server, "=");
        if (parts.size() != 2 || !is_server_name(parts[0]) ||
            !addresses.emplace(parts[0], parts[1]).second) {
            throw Error(Failure::invalid, "--server", "cannot be " + in_quotes(server),
                        "Give NAME=HOST:PORT, each with its own name of up to 24 small letters, "
                        "digits and hyphens.");
        }
    }
    Controller controller(
        Fleet(addresses,
              addresses.empty() ? nullptr : grpc::SslCredentials(read_tls(options.tls_folder))));
    serve_csi(options, controller, [&] { controller.tidy(); });
}

void run_agent(const Options &options) {
    const auto files = read_tls(options.tls_folder);
    grpc::SslServerCredentialsOptions tls(
        GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
    tls.pem_root_certs = files.pem_root_certs;
    tls.pem_key_cert_pairs = {{files.pem_private_key, files.pem_cert_chain}};
    Agent agent(System::at(), options.pool, options.paths);
    serve(options.listen, grpc::SslServerCredentials(tls), {&agent}, [] {});
}

void define_commands(CLI::App &app, Options &options) {
    CLI::App &node = *app.add_subcommand("node", "Stage and publish volumes on this host.");
    CLI::App &controller =
        *app.add_subcommand("controller", "Make and publish volumes, through the agents.");
    CLI::App &agent =
        *app.add_subcommand("agent", "Offer a pool of this server to the controller.");
    for (CLI::App *command : {&node, &controller}) {
        command->add_option("--endpoint", options.endpoint, "Where to serve CSI.")
            ->required()
            ->type_name("unix://PATH")
            ->transform([](const std::string &text) {
                constexpr std::string_view scheme = "unix://";
                if (!text.starts_with(scheme) || text == scheme) {
                    throw CLI::ValidationError("give unix://PATH");
                }
                return "unix:" + text.substr(scheme.size());
            });
    }
    for (CLI::App *command : {&controller, &agent}) {
        command
            ->add_option("--tls", options.tls_folder,
                         "The folder with ca.crt, tls.crt and tls.key.")
            ->capture_default_str();
    }
    node.add_option("--node-id", options.node_name, "This node's name in Kubernetes.")->required();
    controller
        .add_option("--server", options.servers,
                    "An agent. Its name is part of the volumes' ids, and must stay.")
        ->type_name("NAME=HOST:PORT")
        ->delimiter(',');
    agent.add_option("--listen", options.listen, "Where the controller reaches it.")
        ->capture_default_str();
    agent.add_option("--pool", options.pool, "The thin pool that it may use.")
        ->type_name("VG/POOL")
        ->required();
    agent
        .add_option("--path", options.paths,
                    "An address for the nodes, with tcp: before it for TCP.")
        ->required();
    node.callback([&] { run_node(options); });
    controller.callback([&] { run_controller(options); });
    agent.callback([&] { run_agent(options); });
    app.require_subcommand(1);
    app.set_version_flag("--version", "ibtrs-csi " IBTRS_VERSION);
}

} // namespace
} // namespace ibtrs::csi

int main(int argc, char **argv) try {
    // Any call may be cut short. A container's first process must say so to be stopped.
    std::signal(SIGTERM, [](int) { ::_exit(0); });
    ibtrs::csi::Options options;
    CLI::App app("The Kubernetes driver of IBTRS.", "ibtrs-csi");
    ibtrs::csi::define_commands(app, options);
    try {
        app.parse(argc, argv);
    } catch (const CLI::ParseError &error) {
        return app.exit(error) == 0 ? 0 : static_cast<int>(ibtrs::Failure::invalid);
    }
} catch (const ibtrs::Error &error) {
    ibtrs::csi::log(fmt::format("ibtrs-csi: {}. {}", error.what(), error.next_step));
    return static_cast<int>(error.failure);
} catch (const std::exception &error) {
    ibtrs::csi::log(fmt::format("ibtrs-csi: {}", error.what()));
    return static_cast<int>(ibtrs::Failure::failed);
}
