// Multiplies every matrix of a model by random activations, and reports on each.

#include <charconv>
#include <cstdio>
#include <string>
#include <string_view>
#include <vector>

#include "table.hpp"
#include "trial.hpp"

namespace demo {
namespace {

using namespace bitmill;

/// Rounding activations to 8 bits costs under 1%. Far more means that something is wrong.
constexpr double error_limit = 0.05;

constexpr unsigned max_tokens = 4096;

struct Options {
  std::string path;
  unsigned tokens = 1;
  unsigned threads = 2;
};

Status usage_error(std::string_view problem, std::string_view argument) {
  return {StatusCode::invalid_argument,
          std::string(problem).append(argument).append(
              "\nusage: demo [model.gguf | folder] [--tokens M] [--threads T]")};
}

Result<Options> parse(const std::vector<std::string_view>& arguments) {
  Options options;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const std::string_view argument = arguments[i];
    if (argument == "--tokens" || argument == "--threads") {
      unsigned& number = argument == "--tokens" ? options.tokens : options.threads;
      const std::string_view text = ++i < arguments.size() ? arguments[i] : "";
      const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
      if (error != std::errc() || end != text.data() + text.size())
        return usage_error("a whole number must follow ", argument);
    } else if (argument.starts_with("-") || !options.path.empty()) {
      return usage_error("unexpected argument ", argument);
    } else {
      options.path = argument;
    }
  }
  if (options.tokens == 0 || options.tokens > max_tokens)
    return usage_error("--tokens must be from 1 to ", std::to_string(max_tokens));
  if (options.path.empty()) options.path = SAMPLE_MODEL;
  return options;
}

Status run(const Options& options) {
  const auto matrices = open_matrices(options.path);
  if (!matrices.ok()) return matrices.status();
  auto context = Context::create({.threads = options.threads});
  if (!context.ok()) return context.status();

  const Table table(*matrices);
  std::puts(table.heading().c_str());

  std::size_t multiplied = 0, skipped = 0, wrong = 0;
  for (const Matrix& tensor : *matrices) {
    const auto trial = try_tensor(*context, tensor, options.tokens);
    std::puts(table.row(tensor, trial, options.tokens).c_str());
    std::fflush(stdout);
    ++(trial.ok() ? multiplied : skipped);
    if (trial.ok() && !(trial->error <= error_limit)) ++wrong;
  }

  std::printf(
      "\n%zu matrices multiplied and %zu skipped, with M = %u on %u threads.\n"
      "The error is relative to the product with the dequantized weights. Each matrix is timed\n"
      "on its own, so one that fits in the cache runs faster here than within its model.\n",
      multiplied, skipped, options.tokens, context->threads());
  if (multiplied == 0) return {StatusCode::unsupported, "the model has no matrix to multiply"};
  if (wrong != 0)
    return {StatusCode::invalid_file,
            std::to_string(wrong) + " products are not finite or are off by over 5%"};
  return {};
}

}  // namespace
}  // namespace demo

// NOLINTNEXTLINE(bugprone-exception-escape): Checkpoint checks its JSON before anything could throw
int main(int argc, char** argv) {
  const auto options = demo::parse({argv + 1, argv + argc});
  const bitmill::Status status = options.ok() ? demo::run(*options) : options.status();
  if (!status.ok()) std::fprintf(stderr, "demo: %s\n", status.message().c_str());
  return status.ok() ? 0 : 1;
}
