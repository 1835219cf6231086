@requirement:x-shared-memory @deciding
Feature: Shared memory
  PyTorch's data loaders pass batches through /dev/shm, where a container gets only 64 MiB unless it asks for more.
  Acme's platform promises that a pod which asks for more can use it.

  Scenario: A pod can fill the shared memory that it asks for
    When a pod with 128 MiB of shared memory writes 96 MiB to it
    Then the write to shared memory succeeds

  Scenario: A pod with an accelerator can fill it too
    Given a free accelerator for Acme's check
    When a pod with that accelerator and 128 MiB of shared memory writes 96 MiB to it
    Then the write to shared memory succeeds
