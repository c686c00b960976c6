// Continues sequences of tokens, always with the likeliest one. chat.py turns text into tokens.
//
//     bitmill_chat MODEL THREADS MOST_TOKENS
//
// It says when it is ready, and then reads a line with the ids of the tokens that end an answer.
// Each further line is a whole sequence of ids. Its answer is an id on each line, an empty line,
// and a line about its speed.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <iostream>
#include <iterator>
#include <sstream>
#include <string>

#include "session.hpp"

namespace chat {
namespace {

using Tokens = std::vector<std::int32_t>;
using Clock = std::chrono::steady_clock;

constexpr std::size_t batch_size = 512;

double per_second(std::size_t tokens, Clock::duration time) {
  return static_cast<double>(tokens) / std::chrono::duration<double>(time).count();
}

Tokens read_tokens() {
  std::string line;
  std::getline(std::cin, line);
  std::istringstream numbers(line);
  return {std::istream_iterator<std::int32_t>(numbers), {}};
}

void serve(const std::vector<std::string>& arguments) {
  if (arguments.size() != 3) throw std::runtime_error("run ./dev chat, which starts this program");
  auto context = must(bitmill::Context::create({static_cast<unsigned>(std::stoul(arguments[1]))}));
  const std::size_t most_tokens = std::stoul(arguments[2]);
  const Model model = (std::filesystem::is_directory(arguments[0]) ? load_folder : load_gguf)(
      context, arguments[0]);
  Session session(context, model);
  std::cout << "ready" << std::endl;

  const Tokens stops = read_tokens();
  Tokens cached;
  for (Tokens prompt = read_tokens(); std::cin; prompt = read_tokens()) {
    if (prompt.empty() || prompt.size() >= model.context_length)
      throw std::runtime_error("the model takes 1 to " + std::to_string(model.context_length - 1) +
                               " tokens");

    // The start that the cache shares with the prompt need not run again.
    const auto fresh =
        std::mismatch(prompt.begin(), prompt.end() - 1, cached.begin(), cached.end()).first;
    const auto known = static_cast<std::size_t>(fresh - prompt.begin());
    session.rewind(known);
    cached = prompt;

    const auto start = Clock::now();
    Matrix logits;
    for (std::size_t at = known; at < prompt.size(); at += batch_size)
      logits =
          session.feed(std::span(prompt).subspan(at, std::min(batch_size, prompt.size() - at)));
    const auto middle = Clock::now();
    while (cached.size() < std::min(prompt.size() + most_tokens, model.context_length)) {
      const auto token = static_cast<std::int32_t>(std::ranges::max_element(logits.values) -
                                                   logits.values.begin());
      if (std::ranges::count(stops, token) != 0) break;
      std::cout << token << std::endl;
      cached.push_back(token);
      logits = session.feed({&token, 1});
    }
    const std::size_t read = prompt.size() - known, written = cached.size() - prompt.size();
    std::printf("\n[read %zu tokens at %.0f a second, and wrote %zu at %.1f a second]\n", read,
                per_second(read, middle - start), written,
                per_second(written, Clock::now() - middle));
    std::fflush(stdout);
  }
}

}  // namespace
}  // namespace chat

int main(int argc, char** argv) {
  try {
    chat::serve({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& failure) {
    std::cerr << "chat: " << failure.what() << '\n';
    return 1;
  }
}
