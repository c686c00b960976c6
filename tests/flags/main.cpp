bool plain_unit();
bool flagged_unit();

int main() {
  constexpr int skipped = 77;
  if (__builtin_cpu_supports(FLAG) == 0) return skipped;
  return plain_unit() && flagged_unit() ? 0 : 1;
}
