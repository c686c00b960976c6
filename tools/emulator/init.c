// The first process of the machine that tools/emulate_avx512.sh boots. It runs one program with
// its output on the second serial port, reports the exit status on the console and stops Bochs.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/io.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

// Leaving the first process panics the kernel, which ends the run and shows the console.
static void require(int succeeded, const char* what) {
  if (succeeded) return;
  perror(what);
  tcdrain(STDERR_FILENO);
  _exit(127);
}

// The NUL-terminated strings of a file, as a null-terminated array.
static char** read_strings(const char* path) {
  FILE* file = fopen(path, "r");
  require(file != NULL, path);
  char** strings = NULL;
  for (size_t count = 0;; ++count) {
    strings = reallocarray(strings, count + 1, sizeof(char*));
    require(strings != NULL, path);
    strings[count] = NULL;
    size_t capacity = 0;
    if (getdelim(&strings[count], &capacity, '\0', file) < 0) {
      strings[count] = NULL;
      fclose(file);
      return strings;
    }
  }
}

static int open_raw_port(const char* path) {
  const int port = open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC);
  struct termios settings;
  require(port >= 0 && tcgetattr(port, &settings) == 0, path);
  cfmakeraw(&settings);
  cfsetspeed(&settings, B115200);
  require(tcsetattr(port, TCSANOW, &settings) == 0, path);
  return port;
}

static void start_program(int output) {
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(output, STDOUT_FILENO);
  dup2(output, STDERR_FILENO);
  char** arguments = read_strings("/.job/arguments");
  require(chdir(read_strings("/.job/directory")[0]) == 0, "chdir");
  execve(arguments[0], arguments, read_strings("/.job/environment"));
  require(0, arguments[0]);
}

int main(void) {
  require(mount("dev", "/dev", "devtmpfs", 0, NULL) == 0, "/dev");
  require(mount("proc", "/proc", "proc", 0, NULL) == 0, "/proc");
  require(mount("sys", "/sys", "sysfs", 0, NULL) == 0, "/sys");
  const int output = open_raw_port("/dev/ttyS1");

  const pid_t child = fork();
  if (child == 0) start_program(output);
  int status = 0;
  require(child > 0 && waitpid(child, &status, 0) == child, "fork");
  tcdrain(output);
  dprintf(STDOUT_FILENO, "\nexit status %d\n",
          WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
  tcdrain(STDOUT_FILENO);

  const unsigned short shutdown_port = 0x8900;
  require(ioperm(shutdown_port, 1, 1) == 0, "ioperm");
  for (const char* letter = "Shutdown"; *letter != '\0'; ++letter) outb(*letter, shutdown_port);
}
